"""Finding documents in frames, with a model or a release."""

from ldrdeploy.locate.document import Document
from ldrdeploy.locate.locator import Locator, load
from ldrdeploy.locate.tracker import Tracker

__all__ = ["Document", "Locator", "Tracker", "load"]
