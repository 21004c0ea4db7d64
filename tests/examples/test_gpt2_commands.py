"""The commands that train and generate, and the files that they read and write."""

import json
import os
import re
import shutil
import signal

import numpy as np
import pytest
import safetensors.numpy

import ndarray as nd
from docs.examples.gpt2 import files, generate, train
from docs.examples.gpt2.training import Trainer
from tests.checks import ROOT

TEXT = "Le cœur a ses raisons.\nThe quick brown fox.\n" * 20
SIZES = "--layers 1 --heads 2 --width 32 --length 12 --batch 4 --vocabulary 280 --lr 0.02"


@pytest.fixture(autouse=True)
def _on_the_cpu():
    with nd.Device("cpu"):
        yield


def run(text, folder, options="--steps 4"):
    train.main([str(text), str(folder), *SIZES.split(), *options.split()])


def contents(folder):
    """Everything in a folder. The order of a safetensors header is not fixed."""
    found = {path.name: path.read_bytes() for path in folder.iterdir()}
    with safetensors.safe_open(folder / files.WEIGHTS, "numpy") as file:
        tensors = {key: file.get_tensor(key).tobytes() for key in file.offset_keys()}
        return found | {files.WEIGHTS: (tensors, file.metadata())}


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    (path := tmp_path_factory.mktemp("text") / "text.txt").write_text(TEXT, "utf-8")
    return path


@pytest.fixture(scope="module")
def trained(text, tmp_path_factory):
    with nd.Device("cpu"):
        run(text, folder := tmp_path_factory.mktemp("model"), "--steps 60")
    return folder


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "copy")


def test_a_trained_model_continues_its_text(trained, capsys):
    generate.main(["Le", "--model", str(trained), "--temperature", "0"])
    printed = capsys.readouterr()
    assert printed.out.startswith("Le cœur a ses") and TEXT.startswith(printed.out[:-1])
    assert re.fullmatch(r"\d+ tokens, [\d,.]+ a second on cpu\n", printed.err)
    texts = []
    for seed in "112":
        generate.main(
            ["--model", str(trained), "--temperature", "9", "--top-p", "0.9", "--seed", seed]
        )
        texts.append(capsys.readouterr().out)
    assert texts[0] == texts[1] != texts[2]


@pytest.mark.exhaustive
@pytest.mark.parametrize(("place", "number"), [("cuda:0", signal.SIGINT), ("cpu", signal.SIGTERM)])
def test_a_stopped_run_resumes_exactly(text, tmp_path, monkeypatch, capsys, place, number):
    step, calls = Trainer.step, []

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 2:
            signal.raise_signal(number)
        return step(*arguments)

    with nd.Device(place):
        run(text, tmp_path / "whole")
        assert re.search(r"4/4.*loss \d", capsys.readouterr().err)
        monkeypatch.setattr(Trainer, "step", interrupted)
        with pytest.raises(SystemExit, match="stopped with step 2 saved"):
            run(text, tmp_path / "parts")
        run(text, tmp_path / "parts")
    assert len(calls) == 4 and contents(tmp_path / "parts") == contents(tmp_path / "whole")


@pytest.mark.parametrize(
    ("encoding", "newline", "option"),
    [("utf-8-sig", "\r\n", ""), ("utf-16", "\n", "--encoding utf-16"), ("cp1252", "\r", "--encoding cp1252")],
)  # fmt: skip
def test_the_same_text_saved_another_way_resumes(
    folder, tmp_path, capsys, encoding, newline, option
):
    (path := tmp_path / "other.txt").write_text(TEXT, encoding, newline=newline)
    if option:
        with pytest.raises(SystemExit, match="name its encoding with --encoding"):
            run(path, folder)
    run(path, folder, f"--steps 61 {option}")
    assert "after 61 steps" in capsys.readouterr().out


def test_a_failed_run_keeps_the_checkpoint(text, folder, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    before = contents(folder)
    with pytest.raises(SystemExit, match=r"has batch 4, seed 0\. Resume it with the same"):
        run(text, folder, "--steps 61 --batch 5 --seed 1")
    with pytest.raises(SystemExit, match="has text_sha256"):
        run(ROOT / "Makefile", folder, "--steps 61")
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="No space left"):
        patch.setattr(os, "fsync", full)
        run(text, folder, "--steps 61")
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="not finite at step 63"):
        patch.setattr(train, "learning_rate", lambda *_: 1e38)
        run(text, folder, "--steps 63")
    with (
        monkeypatch.context() as patch,
        pytest.raises(SystemExit, match="version 1, and this reads 2"),
    ):
        patch.setattr(files, "VERSION", 2)
        run(text, folder, "--steps 61")
    assert contents(folder) == before


def test_fine_tuning_starts_from_every_digit_of_a_model(text, trained, tmp_path):
    command = [str(text), str(tmp_path), "--model", str(trained), "--steps", "1", "--lr", "1e-30"]
    with pytest.raises(SystemExit, match="--length is 13, and the model has 12"):
        train.main([*command, "--length", "13"])
    train.main([*command, "--length", "8"])
    (config, found), (same, expected) = files.load_model(tmp_path), files.load_model(trained)
    assert config == same and all(nd.array_equal(found[name], x) for name, x in expected.items())


def test_training_refuses_what_it_cannot_use(text, folder, tmp_path):
    (empty := tmp_path / "empty.txt").touch()
    with pytest.raises(SystemExit, match="has 0 tokens, too few"):
        run(empty, tmp_path / "new")
    with pytest.raises(SystemExit, match=r"No such file.*absent"):
        run(tmp_path / "absent", tmp_path / "new")
    with pytest.raises(SystemExit, match="has files but no checkpoint"):
        run(text, tmp_path)
    assert not (tmp_path / "new").exists()
    path = folder / files.WEIGHTS
    safetensors.numpy.save_file(safetensors.numpy.load_file(path), path)
    with pytest.raises(SystemExit, match="a model and no checkpoint"):
        run(text, folder)


def test_shards_of_bfloat16_without_a_prefix_and_an_older_tokenizer(folder):
    (_, weights), tokenizer = files.load_model(folder), files.load_tokenizer(folder)
    hosts = {name: x.astype("bfloat16").to_numpy() for name, x in weights.items()}
    hosts["h.0.attn.bias"] = np.tri(12, dtype=bool)
    for part in range(2):
        shard = dict(list(hosts.items())[part::2])
        safetensors.numpy.save_file(shard, folder / f"model-0000{part + 1}-of-00002.safetensors")
    tokenizer.model.save(str(folder))
    (folder / files.WEIGHTS).unlink(), (folder / files.TOKENIZER).unlink()
    for name, x in files.load_model(folder)[1].items():
        assert x.dtype == "float32" and nd.array_equal(x, weights[name].astype("bfloat16"))
    sample = TEXT + files.END
    assert files.load_tokenizer(folder).encode(sample).ids == tokenizer.encode(sample).ids


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        (files.CONFIG, {"model_type": "llama"}, "config.json: its model_type is 'llama'"),
        (files.CONFIG, {"activation_function": "relu"}, "activation_function"),
        (files.CONFIG, {"n_layer": 2}, "no model.safetensors with the weight h.1.ln_1.weight"),
        (files.CONFIG, {"n_positions": 13}, r"wpe.weight .* is \(12, 32\)"),
        (files.CONFIG, {"n_head": "2"}, "n_head must be a positive int"),
        *((name, "cut", f"cannot read .*{name}") for name in (files.CONFIG, files.TOKENIZER, files.WEIGHTS)),
        *((name, "remove", name) for name in (files.CONFIG, files.TOKENIZER, files.WEIGHTS)),
    ],
)  # fmt: skip
def test_a_bad_model_is_explained(folder, name, change, words):
    path = folder / name
    if change == "remove":
        path.unlink()
    elif change == "cut":
        path.write_bytes(path.read_bytes()[:-9])
    else:
        path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(SystemExit, match=words):
        generate.main(["--model", str(folder)])


@pytest.mark.parametrize(
    ("options", "words"),
    [("--tokens 13", "cannot add 13 tokens"), ("--top-p 2", "from 0 to 1"), ("--model /no/such/folder", "is no folder")],
)  # fmt: skip
def test_bad_options_are_explained(trained, capsys, options, words):
    with pytest.raises(SystemExit, match=words):
        generate.main(["Le", "--model", str(trained), *options.split()])
    assert not capsys.readouterr().out
