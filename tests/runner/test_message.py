from hil.runner.message import log_lines


def test_repeated_lines_do_not_push_the_rest_out_of_a_logs_tail():
    lines = log_lines("log", "the fault\n" + "created\nloaded\n" * 30)
    assert lines[1:] == ["log, the end of 61 lines without repeats:", "  the fault", "  created", "  loaded"]
