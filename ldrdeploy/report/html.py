"""Self-contained pages: templates extend `base.html`, and all that they print is escaped."""

from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from ldrdeploy import __version__


def render(template: str, package: str = "ldrdeploy.report", **values: Any) -> str:
    """Fill `template`, which lies in the folder `templates` of `package`."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("ldrdeploy.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(version=__version__, **values)
