from pathlib import Path

import pytest

import pcann_tf
from pcann_tf.cli.main import COMMANDS, main

SCRIPTS = Path(pcann_tf.__file__).parents[1] / "scripts"


@pytest.mark.slow
def test_training_with_no_data_flag_is_calm_and_accurate(run_python):
    result = run_python(SCRIPTS / "train.py", "--epochs=4")
    assert result.returncode == 0, result.stderr
    first_words = [line.split()[0] for line in result.stderr.splitlines()]
    assert first_words == ["digits-pcann:", "Classes:", *["epoch"] * 4]
    assert all(line.endswith(" left") for line in result.stderr.splitlines()[2:])
    accuracy, first, second, model, _ = result.stdout.splitlines()
    assert float(accuracy.split()[2].rstrip("%")) > 97
    assert sorted(f"{first[9:]}, {second[9:]}".split(", ")) == list("0123456789")
    assert model.startswith("Model: saved_models/digits-pcann/1 ")


def test_publish_then_list_then_predict(trained, colours, capsys):
    image = colours / "<b>green" / "0.png"
    assert (
        main(["publish", f"--model={trained.path}", "--zoo=own", "--name=mine", "--version=3"]) == 0
    )
    assert main(["zoo", "--zoo=own"]) == 0
    assert main(["predict", str(image), "--model", "mine", "--zoo=own"]) == 0
    published, _, row, header, prediction = capsys.readouterr().out.splitlines()
    assert published == "Published own/mine/3"
    assert row.split()[:6] == ["mine", "3", "100.00%", "3", "2", "8x12x3"]
    assert header == "path,label,probability"
    assert prediction.startswith(f"{image},<b>green,0.")


@pytest.mark.parametrize("command", COMMANDS)
def test_help_does_not_start_tensorflow(run_python, command):
    result = run_python("-X", "importtime", SCRIPTS / f"{command}.py", "--help")
    assert result.stdout.startswith(f"usage: pcann {command} ")
    assert "tensorflow" not in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian", "Unknown command"),
        ("train --epoch=3", "Did you mean: epochs"),
        ("train --epochs=many", "epochs"),
        ("train --epochs=0", "from 1 up"),
        ("train --fraction=10", "fraction"),
        ("train --fraction=nan", "fraction"),
        ("train --validation=1", "validation"),
        ("train --method=best", "pcann, baseline, random"),
        ("train --imbalance=0.2", "power:0.2"),
        ("train --arch=wrn-15-2", "6n + 4"),
        ("train --arch=MobileNetV22", "Did you mean 'MobileNetV2'"),
        ("train --arch=missing.keras", "does not exist"),
        ("train --preprocessing=unit", "for a .keras file"),
        ("train --arch=a.keras --preprocessing=0.5/0.2", "multiply it by 255"),
        ("train --arch=a.keras --preprocessing=1,2/3", "MEAN/DEVIATION"),
        ("train --groups=4,2", "never fall"),
        ("train --groups=2,", "whole number"),
        ("export --model=cifar100-pcann --format=onnx", "serving, litert"),
        ("export --model=cifar100-pcann --format=litert --int8", "needs --data"),
        ("export --model=cifar100-pcann --int8 --data=digits", "for --format=litert"),
        ("train --augment=rotation,spin", "one of rand_augment"),
        ("train --data=missing --out=/dev/null/model", "Cannot write in"),
        ("train --view_bias=0.5,2", "from 0 to 1"),
        ("train --method=baseline --seeding=errors", "has no groups"),
        ("train --recipe=paper --seeding=errors", "no errors to seed from"),
        ("train --name=../up", "A name has"),
        ("train --data=missing", "'missing' is neither"),
        ("train --out=run --tensorboard=run/logs", "logs beside it"),
        ("train photos", "only flags"),
        ("train --imbalance=exp:0.01", "ratio from 1 up"),
        ("train --loss=ldam --groups=2,2", "only the classifier"),
        ("train --arch=fast-8x2 --groups=2,2", "neither a deep split"),
        ("train --arch=fast-8x", "xPOPULATIONS"),
        ("train --learning_rate=0", "above 0"),
        ("train --sweeps=5", "backprop has no beliefs"),
        ("train --learning_rule=strict --redraw_dropout", "learning_rule=fixed_pred"),
        ("train --learning_rule=strict --precision=bfloat16", "use float32"),
        ("incremental --method=pcann", "a task at a time"),
        ("incremental --loss=balms", "data is gone"),
        ("incremental --strength=3", "no penalty"),
        ("incremental --tasks=6", "cannot make 6 tasks"),
        ("fewshot --ways=1", "from 2 up"),
        ("fewshot --ways=7", "too few"),
        ("fewshot --shots=180", "181 images a class"),
        ("study --preset=table9", "one of fewshot"),
        ("study --preset=table1 --only=mnist", "matches 'mnist'"),
        ("study --fraction=0.1,lots", "of type float"),
        ("study --tasks=2", "not a setting of pcann train"),
        ("study --data=digits,missing", "'missing' is neither"),
        ("study --jobs=0", "from 1 up"),
        ("predict a.png", "--model"),
        ("predict --model=nothing a.png", "not an existing path"),
        ("zoo --zoo=missing", "does not exist"),
        ("zoo --epochs=3", "Unknown command line flag"),
    ],
)
def test_errors_are_one_line_and_leave_nothing(capsys, arguments, message):
    assert main(arguments.split()) == 1
    output = capsys.readouterr()
    (line,) = output.err.splitlines()
    assert message in line
    assert not output.out
    assert not list(Path().iterdir())
