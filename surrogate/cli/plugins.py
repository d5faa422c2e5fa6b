"""`surrogate plugins`: the components that are installed."""

from typing import Any

import click

from surrogate.cli import shared


@click.command()
def plugins() -> None:
    """List the installed components and their options."""
    import attrs

    from surrogate.registry import KINDS, installed

    offers = sorted(installed().offers.items())
    for kind, _ in KINDS.values():
        shared.say(f"{kind.capitalize()}:")
        for name, offer in offers:
            if offer.kind == kind:
                options = [_option(field) for field in attrs.fields(offer.cls) if field.init]
                purpose = (offer.cls.__doc__ or "").strip().partition("\n\n")[0]
                shared.say(f"  {name}({', '.join(options)})", f"      {' '.join(purpose.split())}")
                shared.say(f"      From the plugin {offer.plugin}.")


def _option(field: Any) -> str:
    plain = field.default is None or isinstance(field.default, str | int | float | tuple)
    return f"{field.alias}={field.default}" if plain else f"{field.alias}=..."
