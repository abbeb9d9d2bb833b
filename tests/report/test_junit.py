from xml.etree import ElementTree

from workbench import QUICK

TOKEN = "hf_" + "aB3x" * 9


def outcomes(path):
    cases = ElementTree.parse(path).iter("testcase")
    tags = ("failure", "error", "skipped")
    return [(case.get("name"), *(each.tag for each in case if each.tag in tags)) for case in cases]


def test_each_trial_is_a_case_and_a_childs_text_stays_text(bench):
    command = bench.script(f"""
        if sys.argv[1] == "setup":
            import absent_module
        print('{{"ev": "iter", "i": 0}}')
        print("]]><a b='&'>\\x00\\x1b[31m\\uffff {TOKEN}", file=sys.stderr)
        if sys.argv[1] == "<hang>":
            time.sleep(600)
    """)
    words = ("--vary", "way=pass,<hang>,setup", "--junit", "ci/junit.xml", "--", *command, "{way}")
    assert bench.triage("run", *QUICK, *words).returncode == 1

    path = bench.folder / "ci/junit.xml"
    assert outcomes(path) == [
        ("conclusion", "failure"),
        ("trial 1",),
        ("trial 2", "failure"),
        ("trial 3", "error"),
    ]
    root = ElementTree.parse(path).getroot()
    assert [root.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["4", "2", "1", "0"]
    hung = root.find("testsuite[@name='repro: way=<hang>']/testcase")
    assert hung.find("failure").get("type") == "hang"
    assert "time.sleep(600)" in hung.find("failure").text
    assert "]]><a b='&'>" in hung.find("system-err").text
    assert TOKEN not in path.read_text()

    (bundle,) = bench.folder.glob("sessions/*.zip")
    assert bench.triage("report", bundle, "--junit", "again.xml").returncode == 0
    assert outcomes(bench.folder / "again.xml") == outcomes(path)


def test_trials_that_pass_with_other_bits_fail_the_conclusion(bench):
    command = bench.script("""print('{"ev": "iter", "i": 0, "digest": "%016x"}' % os.getpid())""")
    assert bench.triage("run", "--trials", "2", "--junit", "junit.xml", "--", *command).returncode == 1
    assert outcomes(bench.folder / "junit.xml") == [("conclusion", "failure"), ("trial 1",), ("trial 2",)]
