"""A user's own task, as rows of prompts and answers, against transformers."""

import json
import random

import pytest
import torch
from harness import ROOT, real_text, trained_tokenizer
from test_gangs import compare_with_one_worker

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}[{{ m.role }}] {% generation %}{{ m.content | trim }}{% endgeneration %}"
    "{{ eos_token }}\n{% endfor %}{% if add_generation_prompt %}[assistant]{% endif %}"
)


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_sweep(project, pretrained, **sections):
    sweep = {"name": "tiny", "precision": "fp32", "model": {"pretrained": pretrained}} | sections
    sweep["eval"] = {"tasks": "prompts", "prompts": "rows.jsonl"} | sweep.get("eval", {})
    (project.path / "sweep.yaml").write_text(json.dumps(sweep))


def chat_checkpoint(project):
    from transformers import PreTrainedTokenizerFast

    model = project.checkpoint("model", vocab_size=400, eos_token_id=0, max_position_embeddings=256)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=trained_tokenizer(project.path, like_llama=True), bos_token="<s>", eos_token="<unk>"
    )
    tokenizer.chat_template = TEMPLATE
    tokenizer.save_pretrained(project.path / "model")
    return model, tokenizer


def greedy(model, ids, count):
    output = model.generate(torch.tensor([ids]), max_new_tokens=count, do_sample=False)[0, len(ids) :].tolist()
    return [token for token in output if token != model.generation_config.eos_token_id]


def outputs_by_length(project, where="1"):
    query = "SELECT length, output, score FROM retrieval JOIN retrieval_outputs USING (job)"
    return project.sql(f"{query} WHERE {where} ORDER BY length, sample")


def test_a_real_checkpoint_gives_the_outputs_of_transformers_with_and_without_its_template(project):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    project.use_hub(SMOL)
    model = AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(SMOL)
    text = real_text()[3000:3300].decode()
    rows = [
        {"input": "What is the capital of France?", "outputs": ["PARIS", "Rome"], "gen_prefix": "It is"},
        {"input": f"The code is 4417. {text} What is the code?", "outputs": ["4417"], "gen_prefix": "The code is"},
        {"input": "Say hello.", "outputs": ["hello"]},
    ]
    write_rows(project.path / "rows.jsonl", [row | {"max_length": 256} for row in rows])
    write_sweep(project, SMOL, eval={"chat": [False, True], "max_new_tokens": 12})
    project.run()
    for chat in (False, True):
        expected = []
        for row in rows:
            prefix = [{"role": "assistant", "content": row["gen_prefix"]}] if "gen_prefix" in row else []
            prompt = " ".join([row["input"], *(turn["content"] for turn in prefix)])
            if chat:
                turns = [{"role": "user", "content": row["input"]}, *prefix]
                options = {"continue_final_message": bool(prefix), "add_generation_prompt": not prefix}
                prompt = tokenizer.apply_chat_template(turns, tokenize=False, **options)
            output = tokenizer.decode(greedy(model, tokenizer(prompt).input_ids, 12))
            found = [answer.lower() in output.lower() for answer in row["outputs"]]
            expected.append((256, output, sum(found) / len(found)))
        assert outputs_by_length(project, f"config ->> '$.eval.chat' = {chat}") == expected
    assert project.value("SELECT max(score) FROM retrieval_outputs") == 1
    assert {row["chat"] for row in project.json("results")} == {"false", "true"}


def test_rows_are_grouped_batched_and_scored_by_their_own_rules(project):
    model = project.checkpoint("model", eos_token_id=0, vocab_size=128)
    prompts = [real_text()[at : at + size].decode() for at, size in enumerate([3, 9, 5, 21, 25, 50])]
    said = [bytes(greedy(model, list(prompt.encode()), 8)).decode() for prompt in prompts]
    rows = [
        {"answer": said[0].strip(), "max_new_tokens": 8},
        {"answers": ["~" * 3, said[1][:3].swapcase()], "scorer": "contains_any"},
        {"answers": ["~" * 3, said[2][2:5]], "scorer": "contains"},
        {"answer": said[3][:4]},
        {"answer": 1.50, "max_length": "1e3"},
        {"answer": said[5][:2], "max_new_tokens": 2},
    ]
    write_rows(
        project.path / "rows.jsonl", [{"Prompt": prompt} | row for prompt, row in zip(prompts, rows, strict=True)]
    )
    options = {"lengths": [20, 30], "max_new_tokens": 8, "stop": "~~~~"}
    write_sweep(project, "model", data={"tokenizer": "bytes"}, eval=options)
    project.run("--out", "alone")
    project.run()
    assert outputs_by_length(project) == [
        (20, said[0], 1),
        (20, said[1], 1),
        (20, said[2], 0.5),
        (30, said[3], 0),
        (64, said[5][:2], 1),
        (1000, said[4], 0),
    ]
    assert project.sql("SELECT depth, accuracy, samples FROM retrieval WHERE length = 20") == [(None, 2.5 / 3, 3)]
    for split in ("batch", "sequence"):
        project.run("--out", split, "--set", f"resources={{workers_per_job: 2, split: {split}, micro_batch: 2}}")
        compare_with_one_worker(project, split)
    # Neither another task, nor leaving a length out, nor the way the file is saved changes a job.
    path = project.path / "rows.jsonl"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert project.to_run("--set", "exclude={eval.lengths: 20}") == 0
    assert project.to_run("--set", "eval.tasks=[loss, prompts]", "--set", "data.eval=text.txt") == 2
    assert project.json("plan", "sweep.yaml", "--set", "eval.lengths=[[20, 30], [30]]")["cells"] == 2


def test_fine_tuning_has_the_loss_of_the_answers_alone(project):
    model, tokenizer = chat_checkpoint(project)
    turns = [
        {"role": role, "content": text}
        for role, text in zip(["user", "assistant"] * 2, ["add", "a target", "and", "no"], strict=True)
    ]
    write_rows(project.path / "train.jsonl", [{"messages": turns}, {"prompt": "the file is", "answer": " a list"}])
    write_rows(project.path / "rows.jsonl", [{"messages": turns[2:]}])
    write_sweep(
        project,
        "model",
        data={"train": "train.jsonl"},
        extend={"finetune_steps": 1, "finetune_batch": 2, "finetune_length": 64},
    )
    project.run()

    def ids(text):
        return tokenizer(text, add_special_tokens=False).input_ids

    whole = ids(tokenizer.apply_chat_template(turns, tokenize=False))[: -len(ids("\n"))]
    labels = [-100] * len(whole)
    for count in (1, 3):
        first = len(ids(tokenizer.apply_chat_template(turns[:count], tokenize=False, add_generation_prompt=True)))
        last = whole.index(0, first) + 1
        labels[first:last] = whole[first:last]
    plain = [*tokenizer("the file is a list").input_ids, 0]
    given = len(tokenizer("the file is").input_ids)
    total = count = 0
    for tokens, targets in ((whole, labels), (plain, [-100] * given + plain[given:])):
        logits = model(torch.tensor([tokens])).logits[0, :-1]
        total += torch.nn.functional.cross_entropy(logits, torch.tensor(targets[1:]), reduction="sum").item()
        count += sum(target >= 0 for target in targets)
    assert project.value("SELECT loss FROM training") == pytest.approx(total / count, abs=1e-5)
    assert project.sql("SELECT prompt, expected FROM retrieval_outputs")[0][1] == "no"


def reversals(count, seed=0):
    numbers = random.Random(seed).sample(range(1000, 10000), count)
    return [{"prompt": f"{number}=", "answer": str(number)[::-1]} for number in numbers]


def test_a_new_model_learns_a_task_from_its_rows_and_is_scored_on_the_last_tenth(project):
    rows = reversals(1000)
    write_rows(project.path / "rows.jsonl", rows)
    sections = {"model": {"dim": 48, "layers": 2, "heads": 4, "ffn_dim": 96}, "data": {"train": "rows.jsonl"}}
    tasks = {"tasks": "prompts", "lengths": None, "tokens": None, "sample": None}
    project.write(**sections, train={"length": 9, "steps": 400, "batch": 32, "lr": 0.005, "warmup": 40}, eval=tasks)
    project.run()
    kept = project.sql("SELECT prompt, expected, output FROM retrieval_outputs ORDER BY sample")
    assert [row[:2] for row in kept] == [(row["prompt"], row["answer"]) for row in rows[900:]]
    assert project.value("SELECT accuracy FROM retrieval") == sum(one == other for _, one, other in kept) / 100 > 0.9

    (project.path / "rows.csv").write_text(
        "Prompt,Answer\r\n" + "".join(f"{r['prompt']},{r['answer']}\r\n" for r in rows)
    )
    assert project.to_run("--set", "data.train=rows.csv") == 0
    short = ("--set", "train={length: 9, steps: 9, batch: 5}")
    project.run("--out", "alone", *short)
    project.run("--out", "gang", *short, "--set", "resources={workers_per_job: 2, shard: all}")
    compare_with_one_worker(project, "gang")
    for change, message in {
        "train.length=8": "takes 9 tokens, and a sequence has 8: raise train.length",
        "eval.prompts=rows.csv": "100.0% of what is scored of rows.csv also appears in data.train",
        "eval.tasks=loss": "has prompts and answers, and no text to score",
        "data.train=text.txt": "needs eval.prompts",
        "eval.chat=true": "the tokenizer has none",
    }.items():
        assert message in project.ropewalk("plan", "sweep.yaml", "--set", change, status=2).stderr


def test_an_epoch_has_each_example_once(project):
    """With a rate of nearly 0, a step's loss tells which example it had."""
    write_rows(project.path / "train.jsonl", reversals(7))
    write_rows(project.path / "rows.jsonl", reversals(2, seed=1))
    train = {"length": 9, "steps": 14, "batch": 1, "lr": 1e-12}
    tasks = {"tasks": "prompts", "prompts": "rows.jsonl", "tokens": None, "sample": None}
    project.write(data={"train": "train.jsonl"}, train=train, eval=tasks)
    project.run()
    losses = [round(loss, 5) for (loss,) in project.sql("SELECT loss FROM training ORDER BY step")]
    assert len(set(losses[:7])) == 7 and set(losses[:7]) == set(losses[7:]) and losses[:7] != losses[7:]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"prompt": "a"', "line 2 is not JSON"),
        ('{"question": "a", "answer": "b"}', "line 2: it has no `prompt` or `messages`, only question, answer"),
        ('{"prompt": "a"}', "line 2: it has no `answer`"),
        ('{"prompt": "a", "answers": ["b", " "]}', "line 2: it has an empty answer"),
        ('{"prompt": "a", "answer": true}', "`answer` must be text, not bool"),
        ('{"prompt": "a", "answer": "b", "answers": ["c"]}', "it has both"),
        ('{"prompt": "a", "answer": "b", "max_new_tokens": 0}', "`max_new_tokens` must be a whole number"),
        ('{"messages": ["a"], "answer": "b"}', "`messages` must be a list of objects"),
        ('{"prompt": "\\ud800", "answer": "b"}', "line 2"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(project, line, message):
    (project.path / "rows.jsonl").write_text(f'{{"prompt": "a", "answer": "b"}}\n{line}\n')
    project.write(eval={"tasks": ["loss", "prompts"], "prompts": "rows.jsonl"})
    said = project.ropewalk("plan", "sweep.yaml", status=2).stderr
    assert "rows.jsonl" in said and message in said


def test_any_row_is_read_or_refused(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "python")
    from ropewalk.prepare.rows import parse_row

    draw = random.Random(0)
    names = [
        "prompt",
        "messages",
        "input",
        "answer",
        "Answers",
        "outputs",
        "gen_prefix",
        "max_length",
        "scorer",
        "role",
    ]

    def value(depth):
        if depth and draw.random() < 0.3:
            return [value(depth - 1) for _ in range(draw.randrange(3))]
        if depth == 3 or (depth and draw.random() < 0.3):
            return {name: value(depth - 1) for name in draw.sample([*names, "content"], draw.randrange(5))}
        return draw.choice([None, "", "a", "a", "assistant", "exact", "1e400", "nan", "7", 7, 1.5, True, "\ud800"])

    read = 0
    for _ in range(20000):
        try:
            row = parse_row("", value(3))
        except ValueError:
            continue
        read += 1
        assert (row.prompt is None) != (row.messages is None) and all(map(str.strip, row.answers))
    assert read > 50
