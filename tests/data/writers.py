"""One small set of frames, labelled in every format. A writer returns the path to load."""

import csv
import io
import json

import cv2
import numpy as np
from PIL import Image

from ldrdeploy.data.masks import draw_mask

SIZE = (320, 200)
TRUTH = {
    "upright": [[60.5, 30.25], [50.0, 170.0], [250.75, 180.0], [240.0, 20.5]],
    "turned": [[270.0, 30.0], [70.5, 40.0], [60.0, 160.25], [280.0, 175.5]],
    "outside": [[-12.5, 40.0], [30.0, 214.0], [290.0, 160.0], [230.0, 12.0]],
    "empty": None,
}
HEADER = "image,tl_x,tl_y,bl_x,bl_y,br_x,br_y,tr_x,tr_y,class"


def image(path, size=SIZE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, tuple(path.name.encode()[:3])).save(path, **options)
    return path


def text(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1), "utf-8")
    return path


def video(path, frames, codec="MJPG"):
    path.parent.mkdir(parents=True, exist_ok=True)
    size = frames[0].shape[1::-1]
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 25, size)
    for rgb in frames:
        writer.write(rgb[..., ::-1].copy())
    writer.release()
    return path


def counting_video(path, count=4, codec="MJPG"):
    """Frame n is red to the level 20 n."""
    colours = [(20 * n, 0, 0) for n in range(count)]
    return video(path, [np.full((*SIZE[::-1], 3), rgb, np.uint8) for rgb in colours], codec)


def images(folder):
    for name in TRUTH:
        image(folder / f"{name}.jpg")


def joined(values, separator=","):
    return separator.join(map(str, np.ravel(values)))


def clockwise(quad):
    return [quad[0], quad[3], quad[2], quad[1]]


def plain_csv(root):
    images(root / "images")
    rows = [f"images/{n}.jpg,{joined(q or [''] * 8)},{int(bool(q))}" for n, q in TRUTH.items()]
    return text(root / "labels.csv", "\n".join([HEADER, *rows, ""]))


def authors(root):
    images(root / "pictures")
    weights = joined([0.0625] * 8)
    rows = [f"{n}.jpg,{joined(q or [0] * 8)},{weights},{int(bool(q))}\n" for n, q in TRUTH.items()]
    return text(root / "label.txt", "".join(rows))


def smartdoc_csv(root):
    images(root / "background01" / "tax001")
    header = "bg_name,modeltype_name,image_path,frame_index,model_width" + HEADER[5:-6]
    rows = [
        f"background01,tax,background01/tax001/{name}.jpg,{index},2100.0,{joined(quad or [''] * 8)}"
        for index, (name, quad) in enumerate(TRUTH.items(), 1)
    ]
    return text(root / "metadata.csv", "\n".join([header, *rows, ""]))


def smartdoc_xml(root):
    counting_video(root / "tax001.avi")
    frames = ""
    for index, quad in enumerate(TRUTH.values(), 1):
        named = sorted(zip(("tl", "bl", "br", "tr"), quad or (), strict=False))
        points = "".join(f'<point name="{n}" x="{x}" y="{y}"/>\n' for n, (x, y) in named)
        frames += f'<frame index="{index}" rejected="{str(not quad).lower()}">\n{points}</frame>\n'
    return text(
        root / "tax001.gt.xml",
        "<ground_truth>\n<source_sample_file>background01/tax001.mp4</source_sample_file>\n"
        f"<segmentation_results>\n{frames}</segmentation_results>\n</ground_truth>\n",
    )


def midv500(root):
    gone = [[-900, 0], [-900, 100], [-700, 100], [-700, 0]]
    for index, quad in enumerate(TRUTH.values(), 1):
        image(root / f"01_alb_id/images/CA/CA01_{index:02}.tif")
        label = root / f"01_alb_id/ground_truth/CA/CA01_{index:02}.json"
        text(label, {"quad": clockwise(quad or gone)})
    image(root / "01_alb_id/images/01_alb_id.tif")
    text(root / "01_alb_id/ground_truth/01_alb_id.json", {"field01": {"quad": gone}})
    return root


def midv2020(root):
    images(root / "images" / "alb_id")
    images(root / "images" / "esp_id")
    face = {"name": "rect", "x": 1, "y": 1, "width": 9, "height": 9}
    entries = {}
    for name, quad in TRUTH.items():
        regions = []
        if quad:
            xs, ys = zip(*clockwise(quad), strict=True)
            polygon = {"name": "polygon", "all_points_x": xs, "all_points_y": ys}
            regions = [
                {"shape_attributes": shape, "region_attributes": {"field_name": field}}
                for field, shape in (("face", face), ("doc_quad", polygon))
            ]
        entries[f"{name}.jpg123"] = {"filename": f"{name}.jpg", "regions": regions}
    return text(root / "annotations" / "alb_id.json", {"_via_img_metadata": entries})


def coco(root, shape, **category):
    images(root / "val2017")
    images(root / "train2017")
    listed = list(enumerate(TRUTH.items(), 1))
    content = {
        "images": [
            {"id": i, "file_name": f"{name}.jpg", "width": SIZE[0], "height": SIZE[1]}
            for i, (name, _) in listed
        ],
        "annotations": [
            {"id": i, "image_id": i, "category_id": 7, **shape(q)} for i, (_, q) in listed if q
        ],
        "categories": [{"id": 7, "name": "passport", **category}],
    }
    return text(root / "annotations" / "instances_val2017.json", content)


def coco_polygons(root):
    return coco(root, lambda quad: {"segmentation": [np.ravel(clockwise(quad)).tolist()]})


def coco_keypoints(root):
    names = ["top_left", "top_right", "bottom_left", "bottom_right"]
    return coco(
        root,
        lambda quad: {"keypoints": [v for i in (0, 3, 1, 2) for v in (*quad[i], 2)]},
        keypoints=names,
    )


def cvat_polygon(quad, attributes):
    return f'<polygon {attributes} points="{";".join(map(joined, clockwise(quad)))}"/>\n'


def cvat(root, shape):
    images(root / "images")
    entries = "".join(
        f'<image name="{name}.jpg" width="320" height="200">\n{shape(q) if q else ""}</image>\n'
        for name, q in TRUTH.items()
    )
    return text(root / "annotations.xml", f"<annotations>\n{entries}</annotations>\n")


def cvat_polygons(root):
    return cvat(root, lambda quad: cvat_polygon(quad, 'label="card"'))


def cvat_skeletons(root):
    def skeleton(quad):
        named = sorted(zip(("TL", "BL", "BR", "TR"), quad, strict=True))
        joints = "".join(f'<points label="{name}" points="{joined(at)}"/>' for name, at in named)
        return f'<skeleton label="card">{joints}</skeleton>'

    return cvat(root, skeleton)


def cvat_tracks(root):
    counting_video(root / "desk.mp4", codec="mp4v")
    track = "".join(
        cvat_polygon(quad or TRUTH["outside"], f'frame="{index}" outside="{int(not quad)}"')
        for index, quad in enumerate(TRUTH.values())
    )
    meta = "<meta><task><stop_frame>3</stop_frame></task><source>desk.mp4</source></meta>"
    content = f'<annotations>{meta}\n<track label="card">\n{track}</track></annotations>'
    return text(root / "annotations.xml", content)


def labelme(root):
    for index, (name, quad) in enumerate(TRUTH.items()):
        image(root / "photos" / f"{index}{name}.jpg")
        shapes = [{"label": "card", "points": quad, "shape_type": "polygon"}] if quad else []
        about = {"imageWidth": SIZE[0], "imageHeight": SIZE[1], "shapes": shapes}
        text(
            root / "json" / f"{index}.json",
            {"imagePath": f"..\\photos\\{index}{name}.jpg", **about},
        )
    return root


def yolo_pose(root):
    for index, quad in enumerate(TRUTH.values()):
        image(root / "images" / "val" / f"{index}.jpg")
        image(root / "images" / "train" / f"{index}.jpg")
        if quad:
            points = np.divide(clockwise(quad), SIZE)
            low, high = points.clip(0, 1).min(0), points.clip(0, 1).max(0)
            values = np.concatenate([(low + high) / 2, high - low, *(np.r_[p, 2] for p in points)])
            text(root / "labels" / "val" / f"{index}.txt", f"0 {joined(values.round(7), ' ')}\n")
    return text(root / "data.yaml", "train: images/train\nval: images/val\nnames:\n  0: card\n")


def yolo_polygons(root):
    """As CVAT exports them, with a list of images for each split."""
    for index, quad in enumerate(TRUTH.values()):
        image(root / "images" / "val" / f"{index}.jpg")
        points = np.divide([*clockwise(quad), quad[0]], SIZE).round(7) if quad else None
        text(root / "labels" / "val" / f"{index}.txt", f"0 {joined(points, ' ')}\n" if quad else "")
    text(root / "val.txt", "".join(f"data/images/val/{index}.jpg\n" for index in range(4)))
    return text(root / "data.yaml", "path: .\nval: val.txt\nnames: [card]\n")


def csv_file(path, rows):
    content = io.StringIO()
    writer = csv.DictWriter(content, rows[0], lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow({k: v if isinstance(v, str) else json.dumps(v) for k, v in row.items()})
    return text(path, content.getvalue())


def via_csv(root):
    images(root / "images")
    rows = []
    for name, quad in TRUTH.items():
        xs, ys = np.transpose(quad or [[0, 0]]).tolist()
        polygon = {"name": "polygon", "all_points_x": xs, "all_points_y": ys}
        rows.append(
            {
                "filename": f"{name}.jpg",
                "file_size": 123,
                "file_attributes": {},
                "region_count": int(bool(quad)),
                "region_id": 0,
                "region_shape_attributes": polygon if quad else {},
                "region_attributes": {"type": "card"} if quad else {},
            }
        )
    return csv_file(root / "via_export.csv", rows)


STUDIO_SIZE = {"original_width": SIZE[0], "original_height": SIZE[1]}


def percent(quad):
    return (np.divide(quad, SIZE) * 100).tolist()


def studio_polygon(quad):
    return {"points": percent(quad), "polygonlabels": ["card"]}


def studio_annotation(*values, **fields):
    return {"result": [{**STUDIO_SIZE, "image_rotation": 0, "value": v} for v in values], **fields}


def label_studio(root):
    images(root / "images")
    tasks = [
        {
            "id": index,
            "data": {"image": f"/data/upload/7/0a1b2c3d-{name}.jpg"},
            "annotations": [studio_annotation(*([studio_polygon(quad)] if quad else []))],
        }
        for index, (name, quad) in enumerate(TRUTH.items())
    ]
    return text(root / "project-7.json", tasks)


def studio_records(root):
    images(root / "my scans")
    return [
        {
            "photo": f"/data/local-files/?d=sets/my%20scans/{name}.jpg",
            "id": index,
            "annotation_id": index + 1,
            **({"label": [studio_polygon(quad) | STUDIO_SIZE]} if quad else {}),
        }
        for index, (name, quad) in enumerate(TRUTH.items())
    ]


def label_studio_min(root):
    return text(root / "project-7.json", studio_records(root))


def label_studio_csv(root):
    return csv_file(root / "project-7.csv", studio_records(root))


def mask_images(root):
    (root / "masks").mkdir(parents=True)
    for index, quad in enumerate(TRUTH.values()):
        image(root / "images" / f"{index}.jpg")
        mask = draw_mask(quad and np.divide(quad, SIZE), SIZE)
        Image.fromarray(mask.astype(np.uint8)).save(root / "masks" / f"{index}.png")
    return root
