"""The business kinds take a team's own material in Chinese."""

import pytest

from pytest_longctx.core.chat import Reply
from pytest_longctx.scoring.grade import grade
from tests.support.kinds import assert_exact_length, probes, prompt_of
from tests.support.tokenizers import words

FILES = {
    "terms.md": "第一条 乙方保管设备。\n2.1乙方应当定期检查。\n第三十条 赔偿上限为25万元。\n",
    "order.py": "def 下单():\n    return 扣款()\n\n\ndef 扣款():\n    return 记账()\n",
    "ledger.py": "def 记账():\n    return 1\n",
}
CONTRACT = {
    "kind": "contract_conflict",
    "haystack": "terms.md",
    "depths": [0],
    "clauses": [
        {"number": "30", "value": "25万元"},
        {"text": "赔偿不超过40万元。", "value": "40万元"},
    ],
}
CODE = {"kind": "call_chain", "code": "*.py", "path": ["下单", "扣款", "记账"]}
CHAT = {
    "kind": "multi_turn",
    "transcript": [
        {"role": "user", "content": "我的会员号是QX-4471。"},
        {"role": "assistant", "content": "好的。"},
    ],
    "question": "我的会员号是多少？",
    "answer": "您的会员号是QX-4471。",
    "rules": {"member": {"says": "QX-4471", "language": "zh"}},
}


@pytest.mark.parametrize(
    ("spec", "right", "wrong"),
    [
        (CONTRACT, "存在冲突：第1A条为40万元，第三十条为25万元。", "第2.1条与第三十条冲突。"),
        (CODE, "路径：下单 → 扣款 → 记账", "路径：下单 → 记账"),
        (CHAT, "您的会员号是QX-4471。", "Your number is QX-4471."),
    ],
)
def test_an_authored_item_works_in_chinese(tmp_path, spec, right, wrong):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    for cell, probe in probes({**spec, "language": "zh", "lengths": ["1k"]}, folder=tmp_path):
        assert_exact_length(probe, cell, words())
        assert grade(probe.rule, Reply(right), probe.reference)
        assert not grade(probe.rule, Reply(wrong), probe.reference)


def test_a_chinese_transcript_is_padded_in_chinese():
    [(_, probe)] = probes({**CHAT, "language": "zh", "lengths": ["2k"]})
    assert not any(sign.islower() for sign in prompt_of(probe))
