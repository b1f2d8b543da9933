"""Whole runs against a troubled server, with default settings: every case gets its own one result."""

import random
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from judging import GRADE, grade_by_number, number_of, numbered, right_grades
from jupyter_client.manager import start_new_kernel
from scripted_server import DROP, HANG, error

from evalkit.errors import RunStopped


def assert_all_graded(server, count):
    assert server.judge().assess(GRADE, numbered(count))["grade"].to_list() == right_grades(count)


def assert_rerun_pays_for(server, missing, count):
    server.script = grade_by_number
    before = len(server.requests)
    assert_all_graded(server, count)
    assert len(server.requests) - before == missing


def after(seconds, request):
    time.sleep(seconds)
    return grade_by_number(request)


def test_malformed_replies_cost_only_their_own_rows(scripted_server):
    def script(request):
        broken = number_of(request) % 20 == 0 or (number_of(request) % 7 == 0 and request.attempt == 1)
        return "Hmm" if broken else after(random.Random(number_of(request)).random() / 50, request)

    server = scripted_server(script)
    grades = server.judge().assess(GRADE, numbered(100))["grade"].to_list()
    assert grades == [grade if n % 20 else None for n, grade in enumerate(right_grades(100))]
    assert_rerun_pays_for(server, 5, 100)


def test_five_seconds_of_throttling_are_sat_out_without_hammering(scripted_server):
    def script(request):
        throttled = request.number > 10 and request.time < server.requests[10].time + 5
        return error(429) if throttled else grade_by_number(request)

    server = scripted_server(script)
    assert_all_graded(server, 200)
    assert len(server.requests) < 200 + 60


@pytest.mark.parametrize("busy", [error(429), error(503), error(429, headers={"retry-after-ms": "300"})])
def test_a_server_that_takes_four_calls_at_once(scripted_server, busy):
    server = scripted_server(lambda request: busy if request.in_flight > 4 else after(0.02, request))
    assert_all_graded(server, 120)
    assert len(server.requests) < 120 * 1.4


def test_one_slow_slot_holds_up_no_other_case(scripted_server):
    all_arrived = threading.Event()

    def script(request):
        if request.number == 100:
            all_arrived.set()
        if request.number == 1 and not all_arrived.wait(10):
            return {"grade": 3}
        return grade_by_number(request)

    assert_all_graded(scripted_server(script), 100)


def test_dropped_connections(scripted_server):
    def script(request):
        dropped = request.attempt < 4 and random.Random(request.number).random() < 0.3
        return DROP if dropped else grade_by_number(request)

    assert_all_graded(scripted_server(script), 100)


def test_a_hung_call_is_sent_again(scripted_server):
    server = scripted_server(lambda request: HANG if request.number == 1 else grade_by_number(request))
    assert_all_graded(server, 20)
    assert len(server.requests) == 21


def test_quota_spent_half_way_keeps_even_the_replies_still_under_way(scripted_server):
    spent = error(429, code="insufficient_quota")
    server = scripted_server(lambda request: spent if request.number > 30 else after(0.05, request))
    with pytest.raises(RunStopped, match=r"(?s)quota.*pays only for the rest"):
        server.judge().assess(GRADE, numbered(60))
    assert_rerun_pays_for(server, 30, 60)


def test_a_server_that_goes_away_half_way_stops_the_run_and_keeps_the_work(scripted_server):
    def script(request):
        if request.number == 21:
            wait_until_stalled(server)
            server.__exit__()
        return grade_by_number(request) if request.number <= 20 else HANG

    server = scripted_server(script)
    with pytest.raises(RunStopped, match="Could not connect"):
        server.judge().assess(GRADE, numbered(40))
    assert server.judge().estimate(GRADE, numbered(40)).calls == 20


def test_a_cache_that_cannot_be_written_warns_and_the_run_goes_on(scripted_server, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("EVALKIT_CACHE_DIR", str(tmp_path / "file" / "cache"))
    with pytest.warns(UserWarning, match="EVALKIT_CACHE_DIR"):
        assert_all_graded(scripted_server(grade_by_number), 20)


def judging_code(server, count):
    return (
        f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
        "import evalkit as ek, judging\n"
        f"judge = ek.LLMJudge('scripted', base_url={server.url!r})\n"
        f"grades = judge.assess(judging.GRADE, judging.numbered({count}))['grade'].to_list()\n"
        f"assert grades == judging.right_grades({count})"
    )


def stalling_server(scripted_server):
    return scripted_server(lambda request: grade_by_number(request) if request.number <= 20 else HANG)


def wait_until_stalled(server):
    give_up = time.monotonic() + 60
    while len(server.requests) < 22 or server.judge().estimate(GRADE, numbered(40)).cached < 20:
        assert time.monotonic() < give_up
        time.sleep(0.05)
    time.sleep(0.3)


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_finished_work_survives_the_end_of_the_process(scripted_server, how):
    server = stalling_server(scripted_server)
    # A shell starts background jobs with SIGINT ignored, and children inherit that.
    code = f"import signal; signal.signal(2, signal.default_int_handler)\n{judging_code(server, 40)}"
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until_stalled(server)
            process.send_signal(getattr(signal, how))
            output = process.communicate(timeout=10)[1]
        finally:
            process.kill()
    assert process.returncode == -getattr(signal, how)
    assert how == "SIGKILL" or output.endswith("KeyboardInterrupt\n")
    assert_rerun_pays_for(server, 20, 40)


def test_a_kernel_shows_progress_can_be_interrupted_and_resumes(scripted_server):
    server = stalling_server(scripted_server)
    manager, kernel = start_new_kernel()
    messages = []

    def interrupt_at_progress(message):
        messages.append(message)
        if message["msg_type"] == "display_data":
            wait_until_stalled(server)
            manager.interrupt_kernel()

    try:
        code = judging_code(server, 40)
        reply = kernel.execute_interactive(
            code, output_hook=interrupt_at_progress, timeout=60, stop_on_error=False
        )
        assert reply["content"]["ename"] == "KeyboardInterrupt"
        bars = [m["content"]["data"]["text/html"] for m in messages if "display_data" in m["msg_type"]]
        assert "<progress" in bars[0]
        assert bars[-1] == ""
        assert not {"comm_open", "stream"} & {message["msg_type"] for message in messages}

        server.script = grade_by_number
        before = len(server.requests)
        assert kernel.execute_interactive(code, timeout=60)["content"]["status"] == "ok"
        assert len(server.requests) - before == 20
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)


def test_two_processes_share_a_new_cache(scripted_server):
    server = scripted_server(lambda request: after(0.01, request))
    command = [sys.executable, "-W", "error::UserWarning", "-c", judging_code(server, 300)]
    processes = [subprocess.Popen(command) for _ in range(2)]
    assert [process.wait(120) for process in processes] == [0, 0]
    assert_rerun_pays_for(server, 0, 300)
