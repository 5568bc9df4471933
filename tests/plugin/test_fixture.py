from tests.support.server import Answer, error

NOTICE = """
import pytest

@pytest.mark.longctx_grid(lengths=["1k", "2k"], depths=["10%", "50%", "90%"])
def test_notice(longctx):
    haystack = longctx.haystack("Either party may terminate on 45 days' notice.")
    reply = longctx.ask("How many days' notice ends the agreement?", haystack)
    assert longctx.score(reply, "45")
"""


def test_a_grid_of_python_tests_joins_the_run(project, workers):
    project.write("test_notice.py", NOTICE)
    project.server.respond = lambda request: "45 days"
    result = project.ask(*workers)
    assert result.ret == 0
    result.assert_outcomes(passed=6)
    assert len(project.asked) == len(project.journalled()) == 6
    [item] = project.report["items"]
    assert [(cell["length"], cell["depth"], cell["accuracy"]) for cell in item["cells"]] == [
        (length, depth, 1) for length in (1000, 2000) for depth in (0.1, 0.5, 0.9)
    ]


def test_they_skip_without_a_model_and_rehearse_on_a_simulation(project):
    project.write("test_notice.py", NOTICE)
    project.pytest().assert_outcomes(skipped=6)
    result = project.pytest("--longctx-model=sim:strong", "--longctx-max-length=1k")
    result.assert_outcomes(passed=3, deselected=3)


def test_a_miss_fails_with_its_reason_and_without_the_haystack(project):
    project.write("test_notice.py", NOTICE)
    project.server.respond = lambda request: "60 days"
    result = project.ask("-k", "len1k-depth50")
    assert result.ret == 1
    assert "wrong" in result.text
    assert " ".join(project.asked[0].prompt[300:400].split()) not in result.text
    assert project.report["verdict"] == "fail"


def test_they_share_the_budget_and_an_outage_is_not_a_miss(project, workers):
    project.write("test_notice.py", NOTICE)
    project.server.respond = lambda request: "45"
    assert project.ask("--longctx-budget=5k", *workers).ret == 75
    assert set(project.outcomes) == {"correct", "not_run"}
    project.server.respond = lambda request: error(401)
    assert project.ask(*workers).ret == 75


def test_their_scores_are_held_to_a_baseline_and_replayed(project, workers):
    project.write("test_sums.py", """
        import pytest

        @pytest.mark.parametrize("n", range(10))
        def test_double(longctx, n):
            longctx.score(longctx.ask(f"Repeat after me: {n + 100}"), n + 100)
    """)  # fmt: skip
    project.server.respond = lambda request: request.prompt.split()[-1]
    assert project.ask("--snapshot-update", *workers).ret == 0
    assert project.ask(*workers).ret == 0
    assert project.pytest("--longctx-replay=last", "--longctx-gate=baseline").ret == 0
    project.server.respond = lambda request: "no idea"
    result = project.ask(*workers)
    assert result.ret == 1
    assert "FAILED test_sums.py::baseline" in result.text


def test_a_cut_prompt_fails_even_a_test_that_checks_the_text_itself(project):
    project.write("test_own.py", """
        def test_own(longctx):
            haystack = longctx.haystack("The code is 7711.", length="4k")
            assert "7711" in longctx.ask(f"{haystack} What is the code?").text
    """)  # fmt: skip
    project.server.respond = lambda request: "7711"
    assert project.ask().ret == 0
    assert project.outcomes == {"correct": 1}
    project.server.respond = lambda request: Answer("7711", input_tokens=min(request.tokens, 2000))
    assert project.ask().ret == 1
    assert project.outcomes == {"input_cut": 1}


def test_each_parameter_gets_its_own_reply_and_a_short_line_in_the_journal(project):
    project.write("test_signs.py", """
        import pytest

        @pytest.mark.parametrize("n", range(-100, 100))
        def test_sign(longctx, n):
            assert longctx.ask(f"Say {n}.", simulated=str(n)).text == str(n)
    """)  # fmt: skip
    project.pytest("--longctx-model=sim:strong").assert_outcomes(passed=200)
    assert project.outcomes == {"correct": 200}
    assert project.journals[0].stat().st_size < 200 * 3000
