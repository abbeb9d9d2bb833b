"""Every vendor, and the one that a plan is about."""

from triage.devices.nvidia import NVIDIA
from triage.devices.probe import Background, ProbeError
from triage.devices.tenstorrent import TENSTORRENT
from triage.devices.vendor import Survey, Vendor
from triage.model.plan import Plan

VENDORS = {vendor.name: vendor for vendor in (TENSTORRENT, NVIDIA)}
NO_VENDOR = "none"

_SURVEY_SECONDS = 30.0


def vendor_of(plan: Plan) -> Vendor | None:
    named = (vendor for vendor in VENDORS.values() if plan.vendor in (None, vendor.name))
    return next((vendor for vendor in named if vendor.is_installed()), None)


def survey_cards(vendor: Vendor, may_disturb: bool) -> Survey:
    try:
        return Background(lambda: vendor.survey(may_disturb)).result("the driver", _SURVEY_SECONDS)
    except ProbeError as error:
        return Survey(gaps=(f"{error}, so no card is known",))
