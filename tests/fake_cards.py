"""The files and tools of cards that are not there, as the vendors document them."""

import json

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


def tenstorrent_card(bench, node=0, bus="0000:01:00.0"):
    """Returns its folder in sysfs."""
    root = bench.folder / "root"
    device = root / "sys/devices/pci0000:00" / bus
    card, sensors = (
        root / f"sys/class/tenstorrent/tenstorrent!{node}",
        root / f"sys/class/hwmon/hwmon{node + 3}",
    )
    files = {
        card: {"tt_aiclk": 1000, "tt_card_type": "n300", "tt_fw_bundle_ver": "18.5.0.0"},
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
