"""`models`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from ..core.errors import InputError
from ..core.lesion_types import OrganName
from ..registry import activation
from ..registry.activation import is_simulated
from ..registry.archive import export_model, import_model
from ..registry.card import ClassifierCard
from ..registry.comparison import COMPARISON_VERSION
from ..registry.recipes import list_recipes, purpose_of
from ..registry.store import GRAPH_FILE, find_model, label_of, store_folder
from ..util.files import write_atomically
from ..util.records import to_json
from .options import Data, DeviceName, FullPrecision, OnlyOrgan, SearchedOrgan
from .terminal import progress_bar, say, show_table

models_app = Typer(
    no_args_is_help=True, help="List, compare, activate, roll back, import and export models."
)
Model = Annotated[Path, Argument(help="A model folder, or a name from `models list`.")]


@models_app.command("list")
def list_models() -> None:
    """The shipped models, your own, and which of them run by default."""
    rows = [
        [
            listed.folder.name,
            listed.card.organ,
            purpose_of(listed.card),
            "shipped" if listed.is_shipped else "yours",
            listed.card.weights_sha256[:8],
            "active" if listed.is_active else "simulated" if is_simulated(listed.card) else "",
        ]
        for listed in activation.list_models()
    ]
    show_table(["Model", "Organ", "Purpose", "Source", "Weights", "State"], rows)
    say(f"Your models are kept in {store_folder()}")


@models_app.command()
def recipes() -> None:
    """The built-in recipes for `train`."""
    rows = (
        [recipe.name, recipe.organ, recipe.purpose, recipe.network] for recipe in list_recipes()
    )
    show_table(["Recipe", "Organ", "Purpose", "Network"], rows)


@models_app.command()
def show(model: Model) -> None:
    """What a model is, and what it learned from."""
    folder, card = find_model(model)
    record = card.training
    say(f"{label_of(folder, card)}: {card.organ}, {purpose_of(card)}", "bold")
    say(f"Network: {card.architecture.kind}. Classes: {', '.join(card.classes)}.")
    say(f"Phases: {', '.join(card.phases) or 'any'}. Licence: {card.licence}")
    say(f"Data: {record.data}")
    say(f"Its last training had {record.patients} patients. It has seen {len(record.scans)} scans.")
    if isinstance(card, ClassifierCard) and card.meaning:
        say(card.meaning, "yellow")
    say(f"The card, with {'its' if card.results else 'no'} measured results, is in {folder}")


@models_app.command()
def compare(
    new: Annotated[list[Path], Argument(help="The new model, or several of one model set.")],
    data: Data,
    old: Annotated[
        list[Path] | None, Option(help="Compare with this, not the active models. Repeatable.")
    ] = None,
    out: Annotated[Path | None, Option(help="A folder for comparison.json.")] = None,
    device: DeviceName = "auto",
    full_precision: FullPrecision = False,
) -> None:
    """Old against new, on the patients that neither was trained on."""
    from ..evaluation.compare import compare_models
    from ..models.device import choose_device

    processor = choose_device(device, full_precision=full_precision)
    with progress_bar() as progress:
        result = compare_models(new, data, processor, old or (), progress)
    say(f"Old: {', '.join(result.old)}\nNew: {', '.join(result.new)}")
    say(
        f"{result.patients} patient(s) with {result.lesions} lesion(s). Left out, because a model "
        f"was trained on them: {result.patients_left_out}."
    )
    show_table(
        ["", "Old", "New", "Change (95% interval)"], (change.cells for change in result.changes)
    )
    for note in result.notes:
        say(note, "yellow")
    say(result.in_words, "bold")
    if out:
        write_atomically({out / "comparison.json": to_json(result, COMPARISON_VERSION)})


@models_app.command()
def activate(model: Model) -> None:
    """Make a model the default, in the place of the one that does its job."""
    from ..models.ready import activate_if_loadable

    step = activate_if_loadable(model)
    _show_active(f"Activated {step.model}.", step.organ)


@models_app.command()
def threshold(
    score: Annotated[float, Argument(help="From 0 to 1, as `evaluate` advises it.")],
    organ: SearchedOrgan,
) -> None:
    """Show findings from this score by default. `models rollback` undoes it."""
    activation.adopt_threshold(organ, score)
    _show_active(f"Findings are now shown from a score of {score:g}.", organ)


@models_app.command()
def rollback(organ: OnlyOrgan = None) -> None:
    """Undo the latest activation. Each call goes one further back."""
    step = activation.roll_back(organ)
    _show_active(f"Rolled back {step.model}.", step.organ)


@models_app.command()
def history() -> None:
    """Every activation and roll-back."""
    steps = activation.history()
    rows = ([s.at[:19].replace("T", " "), s.action, s.organ, s.model] for s in steps)
    show_table(["When (UTC)", "Action", "Organ", "Model"], rows)


@models_app.command()
def graph(models: Annotated[list[Path], Argument(help="Model folders or names.")]) -> None:
    """Write a model's graph anew, so that it runs on the CPU without torch."""
    from ..models.folder import write_graph

    for folder, card in map(find_model, models):
        if not write_graph(folder):
            raise InputError(f"{card.name} is of a kind that only torch can run.")
        say(f"Wrote {folder / GRAPH_FILE}")


@models_app.command("import")
def import_(source: Annotated[Path, Argument(help="A zip file or a model folder.")]) -> None:
    """Add a model to yours, without activating it."""
    say(f"Imported it as {import_model(source).name}")


@models_app.command()
def export(model: Model, out: Annotated[Path, Option(help="The zip file to write.")]) -> None:
    """Pack a model into one file, for another machine."""
    export_model(model, out)
    say(f"Wrote {out}")


def _show_active(news: str, organ: OrganName) -> None:
    labels = (label_of(*member) for member in activation.active_cards(organ).items())
    say(f"{news} The {organ} now has: {', '.join(labels) or 'no model'}.")
