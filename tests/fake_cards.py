"""The files and tools of cards that are not there, as the vendors document them."""

import json
import shlex
import sys

SMI = """
case "$1" in
  --query-gpu=index*) echo "0, NVIDIA H200, 00000000:1B:00.0, GPU-aaaa, 580.178.04, 96.00.A5, 143771"
                      echo "1, NVIDIA H200, 00000000:43:00.0, GPU-bbbb, 580.178.04, 96.00.A5, 143771" ;;
  --query-gpu=*) echo "$*" >> polls; %s; echo "40, 1980, 124.06, 100, 1737, [N/A]" ;;
  --query-compute-apps=*) cat holders 2>/dev/null; true ;;
esac
"""


def nvidia_cards(bench, before_answering="true"):
    bench.tool("nvidia-smi", SMI % before_answering)


def tenstorrent_card(bench, node=0, bus="0000:01:00.0", kind="n300"):
    """Returns its folder in sysfs."""
    root = bench.folder / "root"
    device = root / "sys/devices/pci0000:00" / bus
    card, sensors = (
        root / f"sys/class/tenstorrent/tenstorrent!{node}",
        root / f"sys/class/hwmon/hwmon{node + 3}",
    )
    files = {
        card: {"tt_aiclk": 1000, "tt_card_type": kind, "tt_fw_bundle_ver": "18.5.0.0"},
        sensors: {"name": "wormhole", "temp1_input": 62500 + node, "power1_input": 35_000_000},
        root / f"proc/driver/tenstorrent/{node}": {"pids": ""},
        device: {},
    }
    for folder, values in files.items():
        folder.mkdir(parents=True)
        for name, value in values.items():
            (folder / name).write_text(f"{value}\n")
    for folder in (card, sensors):
        (folder / "device").symlink_to(device)
    return card


def tt_smi(bench, *buses):
    cards = [
        {"board_info": {"bus_id": bus, "board_type": " n300 L"}, "firmwares": {"eth_fw": "6.9"}}
        for bus in buses
    ]
    snapshot = json.dumps({"host_sw_vers": {"tt_smi": "3.0.1"}, "device_info": cards})
    bench.tool("tt-smi", f"echo \"$*\" >> tt-smi-calls; echo '{snapshot}'")


BUSES = tuple(f"0000:{bus}:00.0" for bus in ("01", "41", "81", "c1"))
# It numbers and resets cards as the real one does, and appends the bus addresses of each reset to `resets`.
TT_SMI = """#!{python} -S
import json, os, sys
nodes = {nodes!r}
present = [bus for node, bus in nodes.items() if os.path.exists("{folder}/root" + node)]
wanted = os.environ.get("TT_VISIBLE_DEVICES")
words = [word for word in (wanted or "").split(",") if word]
visible = present if wanted is None else sorted({{w if ":" in w else present[int(w)] for w in words}})
if sys.argv[1] == "-s":
    print(json.dumps({{"device_info": [{{"board_info": {{"bus_id": bus}}}} for bus in visible]}}))
elif sys.argv[1] == "-r":
    names = {{**dict(zip(map(str, range(99)), visible)), **dict(zip(visible, visible)), **nodes}}
    if "{version}" < "4.2":
        names = {{node.rpartition("/")[2]: bus for node, bus in nodes.items()}}
    hit = [names[word] for words in sys.argv[2:] for word in words.split(",") if word in names]
    with open("{folder}/resets", "a") as log:
        print(*hit or visible, file=log)
else:
    print("{version}")
"""


def tenstorrent_host(bench, buses=BUSES, given=None, version="6.8.0", nodes=None, kind="n150"):
    """`given` are the nodes that a container has. `nodes` are the cards' node numbers, in bus order."""
    nodes = nodes or range(len(buses))
    dev = bench.folder / "root/dev/tenstorrent"
    dev.mkdir(parents=True)
    for node, bus in zip(nodes, buses, strict=True):
        tenstorrent_card(bench, node, bus, kind)
        if given is None or node in given:
            (dev / str(node)).touch()
    paths = {f"/dev/tenstorrent/{node}": bus for node, bus in zip(nodes, buses, strict=True)}
    tool = TT_SMI.format(python=sys.executable, nodes=paths, folder=bench.folder, version=version)
    (bench.folder / "bin/tt-smi").write_text(tool)


def resets(bench):
    log = bench.folder / "resets"
    return log.read_text().splitlines() if log.exists() else []


def hold_card(bench, node, *pids):
    (bench.folder / f"root/proc/driver/tenstorrent/{node}/pids").write_text(
        "".join(f"{pid}\n" for pid in pids)
    )


def nvidia_host(bench, names=("H200",) * 4):
    """A card reads as faulted while the file `faulted` exists. `holders` has the rows of its processes."""
    rows = (
        f"{n}, {name}, 00000000:{n + 1}B:00.0, GPU-{n}{n}{n}, 580.1, 96.0, 143771"
        for n, name in enumerate(names)
    )
    bench.tool(
        "nvidia-smi",
        f"""
        case "$1" in
          --query-gpu=index*) printf '%s\\n' {shlex.join(rows)} ;;
          --query-gpu=*) t=40; [ -e faulted ] && t='[GPU requires reset]'
                         echo "$t, 1980, 124, 100, 1737, 0" ;;
          --query-compute-apps=*) cat holders 2>/dev/null; true ;;
        esac""",
    )
