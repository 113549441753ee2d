"""The recipes that the panel offers, and the models that each can start from."""

from collections.abc import Sequence

from slicer.i18n import tr as _

from LiverLungCADLib.catalogue.active_models import Listed
from LiverLungCADLib.catalogue.recipe_tables import RecipeSummary, list_recipes


def recipe_titles() -> dict[str, str]:
    """The rest are for a terminal: they need outlines, simulated lesions or days on a GPU."""
    return {
        "liver-detector": _("Liver: find lesions (detector)"),
        "liver-types": _("Liver: lesion types (3D ResNet)"),
        "firenet-paper": _("Liver: lesion types (FireNet with NPSO)"),
        "liver-second-opinion": _("Liver: lesion or healthy (FireNet)"),
        "lung-nodule-detector": _("Lung: find nodules (detector)"),
        "lung-mass-detector": _("Lung: find masses (detector)"),
        "lung-malignancy": _("Lung: malignancy of nodules (3D ResNet)"),
        "lung-vgg16": _("Lung: whole slices (transfer, VGG16)"),
        "lung-vgg19": _("Lung: whole slices (transfer, VGG19)"),
        "lung-xception": _("Lung: whole slices (transfer, Xception)"),
    }


def offered_recipes() -> list[RecipeSummary]:
    built_in = {recipe.name: recipe for recipe in list_recipes()}
    return [built_in[name] for name in recipe_titles()]


def needs_pictures(recipe: RecipeSummary) -> bool:
    return recipe.purpose.endswith("of slices")


def starts_for(recipe: RecipeSummary, models: Sequence[Listed]) -> list[Listed | None]:
    """The likeliest first. None is a new network, which is preferred to an inactive model."""
    # Fine-tuning keeps the start's network, so another kind would belie the recipe's title.
    fitting = [
        one
        for one in models
        if recipe.can_start_from(one.card) and one.card.architecture.kind == recipe.network
    ]
    fitting.sort(key=lambda one: not one.card.name.startswith(recipe.name))
    active = [one for one in fitting if one.is_active]
    return [*active, None, *(one for one in fitting if not one.is_active)]
