"""Every key, once. The bindings, the key bar, the help and the palette all read this table."""

from dataclasses import dataclass

from textual.binding import Binding, BindingType

# The keys that are not shown by their names.
_SHOWN = {"escape": "esc", "up": "↑", "down": "↓", "left": "←", "right": "→"}


@dataclass(frozen=True)
class Key:
    # With commas between. The first is the one that is shown; none leaves it to the palette.
    keys: str
    action: str
    help: str
    # Its word in the key bar.
    label: str = ""

    @property
    def shown(self) -> str:
        first = self.keys.partition(",")[0]
        return _SHOWN.get(first, first)


class Group:
    def __init__(self, title: str, *keys: Key) -> None:
        self.title, self.keys = title, keys


ARMS = Group(
    "Arms",
    Key("t", "toggle_arm", "End the trial cleanly and stay on the next arm", "toggle arm"),
    Key("a", "alternate", "Go back to alternating arms", "alternate"),
    Key("r", "rerun", "Run the selected trial's arm once more", "rerun"),
    Key("T", "pick_arm", "Pick any arm to stay on"),
    Key("V", "add_value", "Add a value to vary"),
)
STEERING = Group(
    "Steering",
    Key("x", "stop", "Stop the trial and the plan", "stop"),
    Key("h", "hold", "Hold the next hang alive, or release the device", "hold"),
    Key("H", "hung", "This is hung: take the evidence and end the trial as a hang", "hung"),
    Key("d", "dump", "Dump the running trial's stacks now", "dump stack"),
    Key("p", "pause", "Pause after this trial, or go on with the plan"),
    Key("R", "set_trials", "Change the trial count"),
    Key("A", "set_stall", "Change the stall allowance"),
    Key("w", "note", "Write a note on the selected trial"),
)
# In place of the two above, for a job that triage did not start.
LOOKING = Group(
    "The running job",
    Key("r", "rerun", "Look at the job once more", "look again"),
    Key("x", "stop", "Stop looking; the job goes on", "stop looking"),
)
START_STEPS = (
    Key("e", "next_step(0)", "Start the next step that is suggested", "next step"),
    Key("E", "next_step(1)", "Start the second step that is suggested"),
)
NEXT_STEPS = Group(
    "Next steps",
    *START_STEPS,
    Key("C", "copy_next_step(0)", "Copy the next step's command"),
    Key("i", "investigate", "Investigate the failure with suspects or another search", "investigate"),
)
EVIDENCE = Group(
    "Evidence",
    Key("b", "bundle", "Save the bundle and the report, and copy the report", "bundle"),
    Key("y", "copy_stack", "Copy the stack"),
    Key("Y", "copy_command", "Copy the selected trial's command"),
)
VIEWING = Group(
    "Trials and tabs",
    Key("[", "step_trial(-1)", "Select the trial before"),
    Key("]", "step_trial(1)", "Select the trial after"),
    Key("F", "next_failure", "Select the next failed trial"),
    Key("f", "follow", "Follow the newest trial and the end of its output"),
    Key("1", "tab(0)", "Show the Stack tab"),
    Key("2", "tab(1)", "Show the Output tab"),
    Key("3", "tab(2)", "Show the Results tab"),
    Key("4", "tab(3)", "Show the Process tab"),
    Key("5", "tab(4)", "Show the Environment tab"),
    Key("6", "tab(5)", "Show the Notes tab"),
    Key("7", "tab(6)", "Show the first tab of findings, such as Ops"),
    Key("8", "tab(7)", "Show the second tab of findings"),
    Key("9", "later_tab", "Show each further tab of findings in turn"),
    Key("z", "unfold", "Open or close every fold in the tab"),
    Key("W", "workers", "Show or hide the workers"),
    Key("m", "maximise", "Maximise the pane that has focus, or restore it"),
    Key("escape", "back", "Restore the panes, or go back to the screen before"),
    Key("L", "launcher", "Open the launcher; the session goes on"),
)
CHART = Group(
    "Chart",
    Key("s", "jump('spike')", "Jump to the next latency spike", "spike"),
    Key("S", "jump('stall')", "Jump to the next stall"),
    Key("D", "jump('digest change')", "Jump to the next digest change"),
    Key("+,equals_sign", "zoom(0.5)", "Zoom in", "zoom"),
    Key("-", "zoom(2)", "Zoom out"),
    Key("<,comma", "pan(-1)", "Pan left"),
    Key(">,full_stop", "pan(1)", "Pan right"),
    Key("0", "whole", "Show the whole trial"),
    Key("l", "log_scale", "Switch the log scale on or off", "log"),
    Key("v", "histogram", "Switch between the curve and the histogram", "histogram"),
    Key("c", "next_case", "Show the next case or rank"),
)
OUTPUT = Group(
    "Output",
    Key("/", "search", "Search the output", "find"),
    Key("n", "find(False)", "Go to the next match"),
    Key("N", "find(True)", "Go to the match before"),
    Key("o", "next_stream", "Switch between stdout, stderr and heartbeats"),
)
LAUNCHER = Group(
    "Launcher",
    Key("enter", "choose", "Run the repro, or open the session", "run/open"),
    Key("e", "edit", "Set the repro's arms, arguments, trials and hooks", "edit"),
    Key("n", "new", "Run any command", "command"),
    Key("space", "mark", "Mark a session for comparing", "mark"),
    Key("c", "compare", "Compare the marked sessions", "compare"),
    Key("y", "copy_command", "Copy the equivalent command"),
    Key("escape", "back", "Go back to the session, if you came from one"),
)
FORM = Group(
    "Form",
    Key("ctrl+r", "start", "Start the session; enter in any field does too", "start"),
    Key("ctrl+s", "save", "Save these settings as a plan", "save plan"),
    Key("ctrl+y", "copy_command", "Copy the equivalent command", "copy command"),
    Key("escape", "back", "Go back to the screen before", "back"),
    Key("f1", "help", "Show the help", "help"),
)
COMPARE = Group(
    "Comparison",
    Key("d", "differences", "Show only the rows that differ, or all", "only differences"),
    Key("escape", "back", "Go back to the launcher"),
)
MOVING = Group(
    "In the pane that has focus",
    Key("up,k", "move(-1)", "Up"),
    Key("down,j", "move(1)", "Down"),
    Key("left", "sideways(-1)", "Left"),
    Key("right", "sideways(1)", "Right"),
    Key("pageup", "turn(-1)", "A page up"),
    Key("pagedown", "turn(1)", "A page down"),
    Key("home,g", "edge(-1)", "To the top"),
    Key("end,G", "edge(1)", "To the bottom"),
)
EVERYWHERE = Group(
    "Everywhere",
    Key("tab", "app.focus_next", "Move the focus to the next pane"),
    Key("ctrl+p,colon", "app.command_palette", "Open the command palette"),
    Key("", "app.switch_theme", "Switch between light and dark"),
    Key("", "app.switch_braille", "Draw charts with or without braille"),
    Key("?,f1", "help", "Show help for the pane that has focus", "help"),
    Key("q,ctrl+c,ctrl+q", "leave", "Quit; during a trial, ask whether to stop it", "quit"),
)

SESSION_GROUPS = (ARMS, STEERING, NEXT_STEPS, EVIDENCE, VIEWING, CHART, OUTPUT, EVERYWHERE)
LAUNCHER_GROUPS = (LAUNCHER, EVERYWHERE)
FORM_GROUPS = (FORM,)
COMPARE_GROUPS = (COMPARE, EVERYWHERE)


def actions_of(*groups: Group) -> set[str]:
    """Their names, without arguments."""
    return {key.action.partition("(")[0] for group in groups for key in group.keys}


def bindings(*groups: Group) -> list[BindingType]:
    """With priority, a key acts before the next is handed out, also when ssh delivers several at once."""
    return [
        Binding(key.keys, key.action, key.help, priority=True)
        for group in groups
        for key in group.keys
        if key.keys
    ]
