"""Stands in for xcrun and xcodebuild, and for the runner app on a phone that is a folder.

The shapes of its answers come from coremltools' sources, and not from a real phone.
"""

import json
import os
import shutil
import struct
import sys
from pathlib import Path

phone, words = Path(os.environ["PHONE"]), sys.argv[1:]
app = phone / "app"
fault = (phone / "fault").read_text()
with (phone / "calls").open("a") as calls:
    print(json.dumps(words), file=calls)


def after(flag):
    return words[words.index(flag) + 1]


def listing():
    pairing = "unpaired" if fault == "unpaired" else "paired"
    tunnel = "unavailable" if fault == "unplugged" else "disconnected"
    device = {
        "identifier": "1111-AAAA",
        "hardwareProperties": {
            "udid": "0000-BEEF",
            "deviceType": "iPhone",
            "productType": "iPhone16,1",
            "marketingName": "iPhone 15 Pro",
        },
        "deviceProperties": {"osVersionNumber": "18.1", "osBuildUpdate": "22B83"},
        "connectionProperties": {"pairingState": pairing, "tunnelState": tunnel},
    }
    return "{" if fault == "junk" else json.dumps({"result": {"devices": [device]}})


def answer(request):
    box, params = app / "Documents/modelrunnerd", request["params"]
    out = box / "responses" / request["id"]
    out.mkdir(parents=True)
    message = {"id": request["id"], "result": {"modelID": params["modelID"], "duration": 500_000}}
    if params["computeUnits"] == "ALL":
        message["result"]["duration"] = 250_000
    if request["method"] == "MLModelService.Prediction":
        data = (box / "requests/resources" / request["id"] / request["resource"]).read_bytes()
        planes = struct.unpack(f"{len(data) // 4}f", data)
        corners = [planes[index % 3 * len(planes) // 3 + index // 3] / 255 for index in range(8)]
        if params["computeUnits"] == "CPU_AND_GPU" and fault in ("nan", "0.5"):
            corners = [float(fault)] * 8
        (out / "out.bin").write_bytes(struct.pack("10f", *corners, 0, 1))
        message["resource"] = "out.bin"
        message["result"]["outputs"] = {
            name: {
                "shape": [1, size],
                "strides": [size, 1],
                "dataType": "Float32",
                "storage": {"offset": offset, "size": 4 * size},
            }
            for name, offset, size in (("corners", 0, 8), ("scores", 32, 2))
        }
        if fault == "about to be unplugged":
            (phone / "fault").write_text("unplugged")
    if fault != "hung":
        (out / "message.json").write_text(json.dumps(message))


if "-workspace" in words:
    if fault == "unsigned":
        print("Build settings\nerror: No signing certificate found\n** BUILD FAILED **")
        sys.exit(65)
    built = next(word for word in words if word.startswith("SYMROOT="))
    Path(built.removeprefix("SYMROOT="), "Release-iphoneos/modelrunner.app").mkdir(parents=True)
elif words[0] == "coremlcompiler":
    shutil.copytree(words[2], Path(words[3], Path(words[2]).stem + ".mlmodelc"))
elif "list" in words:
    Path(after("--json-output")).write_text(listing())
elif fault == "unplugged":
    sys.exit("ERROR: The device is not able to fulfill the request.")
elif "uninstall" in words:
    shutil.rmtree(app)
elif "install" in words:
    app.mkdir(exist_ok=True)
elif "from" in words:
    if not (app / after("--source")).exists():
        sys.exit("ERROR: No such file.")
    shutil.copy(app / after("--source"), after("--destination"))
elif "to" in words:
    source, destination = Path(after("--source")), app / after("--destination")
    destination.parent.mkdir(parents=True, exist_ok=True)
    (shutil.copytree if source.is_dir() else shutil.copy)(source, destination)
    if source.name == "message.json":
        answer(json.loads(source.read_text()))
