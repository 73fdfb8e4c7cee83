from pathlib import Path
from typing import Annotated

import typer

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.manifest import POLICY_FILE
from paynopay_engine.outputs import whole_file, whole_folder
from paynopay_engine.policy.presets import Preset, preset_text

policy = typer.Typer(no_args_is_help=True, help="Start a policy, check it, and put it on a model.")


@policy.command()
def init(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE")] = Path(POLICY_FILE),
    preset: Annotated[Preset, typer.Option("--from", help="The example to copy.")] = "starter",
) -> None:
    """Write a commented policy to start from."""
    if output.is_file():
        raise PaynopayError(f"{output} exists, and is left as it is: name another file with -o")
    with whole_file(output) as file:
        file.write(preset_text(preset).encode())
    print(f"Wrote {output}. Edit it, then run: paynopay policy check {output}")


@policy.command()
def check(file: Annotated[Path, typer.Argument(help="A policy file, or a bundle.")]) -> None:
    """Report every mistake with its line, and run the policy's examples."""
    from paynopay_engine.bundle.policy_file import parse_new_policy
    from paynopay_engine.diagnostics.toml import read_text

    path = file / POLICY_FILE if file.is_dir() else file
    checked = parse_new_policy(read_text(path), path).definition
    for example in checked.example:
        print(f"ok  {example.name}")
    kinds = ("scope", "fee", "cap", "rule", "example")
    counts = {kind: len(getattr(checked, kind)) for kind in kinds}
    listed = ", ".join(f"{n} {kind}{'s' * (n != 1)}" for kind, n in counts.items())
    print(f"{path} is sound: {listed}.")
    if matrix := checked.limits.matrix:
        print(f"The limit matrix has {len(matrix.cells)} cells, with no gap or overlap.")
    if checked.limits.setting is None:
        print("It sets no overdraft limit at the top, so items outside its scopes have none.")


@policy.command()
def apply(
    file: Annotated[Path, typer.Argument(help="The new policy.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="BUNDLE", help="The new bundle.")
    ],
    bundle: Annotated[
        Path | None, typer.Option(help="Take this bundle's model.", show_default="rules only")
    ] = None,
) -> None:
    """Make a new bundle from a policy and an existing model, with no retraining."""
    from paynopay_engine.bundle.files import CHECKSUMS_FILE, load_bundle, write_bundle
    from paynopay_engine.bundle.measured import left_to_measure, with_measured
    from paynopay_engine.bundle.policy_file import parse_new_policy
    from paynopay_engine.diagnostics.toml import read_text

    text = read_text(file)
    given = parse_new_policy(text, file).definition
    source = load_bundle(bundle) if bundle else None
    model, metrics = (source.model, source.trained_metrics) if source else (None, b"")
    if model and model.manifest.economics:
        text = with_measured(text, given, model.manifest.economics)
    if (output / CHECKSUMS_FILE).exists():
        raise PaynopayError(f"{output} is a bundle that decisions may name: choose a new folder")
    with whole_folder(output, marker=CHECKSUMS_FILE) as folder:
        made = write_bundle(folder, text, (model.manifest, model.onnx) if model else None, metrics)
    print(f"Bundle {made.id}{'' if model else ' (rules only)'}: {output}")
    if idle := sorted(given.adverse_action.keys() - set(model.drivers if model else ())):
        print(f"adverse_action has no effect for {', '.join(idle)}: the model has no such driver.")
    for name in left_to_measure(given) if model else ():
        origin = "as `train` set it" if model and model.manifest.economics else "the default"
        if (value := getattr(made.policy.definition.economics, name)) is not None:
            print(f"The policy does not state {name}, so it is {value:g}: {origin}.")
