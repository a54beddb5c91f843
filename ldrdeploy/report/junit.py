"""A verdict as JUnit XML: a failed check is a failure, and an undecided one an error."""

import re
from xml.etree import ElementTree

from ldrdeploy.records.verdict import Status, Verdict

_ELEMENTS = {Status.PASS: "system-out", Status.FAIL: "failure", Status.UNDECIDED: "error"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit(verdict: Verdict, name: str) -> str:
    statuses = [check.status for check in verdict.checks]
    counts = {
        "tests": str(len(statuses) + len(verdict.caveats)),
        "failures": str(statuses.count(Status.FAIL)),
        "errors": str(statuses.count(Status.UNDECIDED)),
    }
    root = ElementTree.Element("testsuites", {"name": "ldrdeploy", **counts})
    suite = ElementTree.SubElement(
        root, "testsuite", {"name": name, **counts, "skipped": str(len(verdict.caveats))}
    )
    for check in verdict.checks:
        case = ElementTree.SubElement(suite, "testcase", classname=check.subject, name=check.gate)
        attributes = {} if check.status == Status.PASS else {"message": check.message}
        ElementTree.SubElement(case, _ELEMENTS[check.status], attributes).text = check.message
    for caveat in verdict.caveats:
        case = ElementTree.SubElement(suite, "testcase", classname="not checked", name=caveat)
        ElementTree.SubElement(case, "skipped", message=caveat)
    ElementTree.indent(root)
    text = ElementTree.tostring(root, "unicode")
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + _NOT_XML.sub("\ufffd", text) + "\n"
