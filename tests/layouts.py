"""Made-up files in each benchmark's layout: `make_layout("viper", data_root)`."""

import io
import itertools
import json
import struct
import zlib

import h5py
import numpy as np
from PIL import Image
from scipy.io import savemat

PRID_LEFT_OUT = (6, 19, 31, 52, 57, 62, 71, 94, 106, 120, 136, 138, 139, 142, 145, 158, 159, 166, 183, 190, 199, 200)


def figure(person, shot=0, size=(32, 16)):
    """Two colours that only this person wears, with noise that only this shot has."""
    colours = np.random.default_rng(zlib.crc32(repr(person).encode())).integers(20, 236, (2, 1, 3))
    noise = np.random.default_rng(zlib.crc32(repr((person, shot)).encode())).integers(-8, 9, (*size, 3))
    return (colours[np.arange(size[0]) * 2 // size[0]] + noise).astype(np.uint8)


def save(path, person=None, pixels=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(figure(person, path.parts[-3:]) if pixels is None else pixels).save(path)
    return path


def save_mat(path, **variables):
    path.parent.mkdir(parents=True, exist_ok=True)
    savemat(path, variables)


def cells(items):
    column = np.empty((len(items), 1), object)
    for row, item in enumerate(items):
        column[row, 0] = item
    return column


def structs(rows):
    return np.array([[tuple(row.values()) for row in rows]], [(name, object) for name in rows[0]])


def named(top, *names):
    """A maker for a set whose labels are in its file names."""

    def make(root, people):
        for person, name in itertools.product(range(1, people + 1), names):
            save(root / top / name.format(person), (top, person))
        return root / top

    return make


def grid(root, people):
    top = named("underground_reid", "probe/{:04d}_3_25004_1_2.jpeg", "gallery/{:04d}_2_25023_1_2.jpeg")(root, people)
    for number in range(3):
        save(top / f"gallery/0000_{number + 1}_2600{number}_1_2.jpeg", ("stranger", number))
    trained = [np.roll(np.arange(1, people + 1), trial)[: people // 2] for trial in range(10)]
    save_mat(top / "features_and_partitions.mat", trainIdxAll=cells([{"a": 0, "b": 0, "ids": t} for t in trained]))
    return top


def prid2011(root, people):
    top = named("prid_2011/single_shot", "cam_a/person_{:04d}.png", "cam_b/person_{:04d}.png")(root, people)
    for name in ("cam_a/person_0201.png", "cam_b/person_0201.png", "cam_b/person_0202.png"):
        save(top / name, name)
    return top


def video_splits(path, people):
    save_mat(path, ls_set=np.array([np.roll(np.arange(1, people + 1), -trial) for trial in range(10)], np.uint8))


def prid2011_video(root, people):
    top = root / "prid_2011/multi_shot"
    for person, camera, frame in itertools.product([*range(1, people + 1), 201], "ab", range(1, 4)):
        save(top / f"cam_{camera}/person_{person:04d}/{frame:04d}.png", ("prid_2011/single_shot", person))
    video_splits(root / "prid_2011/splits_prid.mat", len(set(range(1, people + 1)) - set(PRID_LEFT_OUT)))
    return top


def ilids_vid(root, people):
    top = root / "i-LIDS-VID"
    for person, camera, frame in itertools.product(range(1, 2 * people, 2), "12", range(8, 11)):
        name = f"sequences/cam{camera}/person{person:03d}/cam{camera}_person{person:03d}_{frame:05d}.png"
        save(top / name, ("ilids_vid", person))
    video_splits(root / "train-test people splits/train_test_splits_ilidsvid.mat", people)
    return top


def market1501(root, people, name="Market-1501-v15.09.15"):
    """Even people train, and odd people are tested."""
    top = root / name
    for person, camera in itertools.product(range(1, people + 1), (1, 2)):
        folder = "bounding_box_test" if person % 2 else "bounding_box_train"
        for frame in (1, 2):
            save(top / folder / f"{person:04d}_c{camera}s1_00000{frame}_01.jpg", ("market", person))
        if person % 2:
            save(top / f"query/{person:04d}_c{camera}s1_000003_00.jpg{'.jpg' * (person == 1)}", ("market", person))
    save(top / "bounding_box_test/-1_c1s1_000401_03.jpg", ("market", 1))
    save(top / "bounding_box_test/0000_c2s1_000401_03.jpg", "stranger")
    save(top / "gt_bbox/0001_c1s1_001051_00.jpg", ("market", 1))
    (top / "query/Thumbs.db").write_bytes(b"no picture")
    return top


def msmt17(root, people):
    top = root / "MSMT17_V1"
    for camera, split in enumerate(("train", "val", "query", "gallery"), 1):
        part = "train" if camera <= 2 else "test"
        lines = [f"{p:04d}/{p:04d}_00{camera}_{camera:02d}_0303morning_0015_0.jpg {p}" for p in range(people)]
        for person, line in enumerate(lines):
            save(top / part / line.split()[0], ("msmt", part, person))
        (top / f"list_{split}.txt").write_text("\n".join(lines) + "\n")
    return top


def cuhk03(root, people):
    """Two camera pairs. Columns 5 and 10 are missing throughout, and so is the last person's second view."""
    top = root / "cuhk03_release"
    top.mkdir(parents=True, exist_ok=True)
    per_pair = people // 2
    names = {}
    with h5py.File(top / "cuhk-03.mat", "w") as file:
        counter = itertools.count()

        def reference(data, dtype=None):
            return file.create_dataset(f"#refs#/{next(counter)}", data=data, dtype=dtype).ref

        missing = reference(np.zeros(2, np.uint64))
        for boxes in ("detected", "labeled"):
            tables = np.full((2, 10, per_pair), missing, h5py.ref_dtype)
            for pair, person, column in itertools.product((1, 2), range(1, per_pair + 1), (1, 2, 6, 7)):
                if (pair, person) != (2, per_pair) or column < 6:
                    tables[pair - 1, column - 1, person - 1] = reference(figure((pair, person), (boxes, column)).T)
                    names[f"{pair}_{person:03d}_{1 + (column > 5)}_{column:02d}.png"] = pair, column
            file[boxes] = np.array([[reference(table, h5py.ref_dtype) for table in tables]], h5py.ref_dtype)
        file["testsets"] = np.array([[reference(np.array([[1.0, 1.0], [1.0, 2.0]]))] * 20], h5py.ref_dtype)
    splits = np.array(["train" if p == 2 else "query" if c in (1, 6) else "gallery" for p, c in names.values()])
    indices = {f"{split}_idx": np.flatnonzero(splits == split)[:, None] + 1 for split in set(splits)}
    for boxes in ("detected", "labeled"):
        save_mat(root / f"cuhk03_new_protocol_config_{boxes}.mat", filelist=cells(list(names)), **indices)
    return top


def hda(root, people):
    folder = root / "HDA_Dataset/hda_sample_train_data"
    rows = [(camera, 100 + person, person, 0) for person in range(1, people + 1) for camera in (17, 18)]
    for number, row in enumerate(rows, 1):
        save(folder / f"T{number:06d}.png", ("hda", row[2]))
    (folder / "allT.txt").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return folder.parent


def scene(people, shot):
    """People side by side, with their boxes."""
    pixels = np.full((48, 24 * len(people) + 8, 3), 128, np.uint8)
    boxes = [[8 + 24 * place, 8, 16, 32] for place in range(len(people))]
    for person, (x, y, width, height) in zip(people, boxes, strict=True):
        pixels[y : y + height, x : x + width] = figure(person, shot)
    return pixels, boxes


def hda_video(root, people, frames=7):
    """Everyone is occluded in the first frame."""
    top = root / "HDA_Dataset"
    for folder in ("hda_annotations", "hda_image_sequences_matlab"):
        (top / folder).mkdir(parents=True)
    for camera, trailer in (("02", 8), ("17", 16)):
        video = bytearray(1024)
        struct.pack_into("<7I", video, 548, 0, 48, 24, 8, 0, 201, frames)
        for frame in range(frames):
            pixels, boxes = scene([("hda", person) for person in range(people + 1)], (camera, frame))
            Image.fromarray(pixels).save(encoded := io.BytesIO(), "JPEG", quality=95)
            video += struct.pack("<I", encoded.tell() + 4) + encoded.getvalue() + bytes(trailer)
        (top / f"hda_image_sequences_matlab/camera{camera}.seq").write_bytes(video)
        tracks = [
            f"lbl='{f'person{person:02d}' if person else 'personUnk'}' str=1 end={frames} hide=0\n"
            f"pos =[{(' '.join(map(str, box)) + '; ') * frames}]\nposv=[{'0 0 0 0; ' * frames}]\n"
            f"occl=[1 {'0 ' * (frames - 1)}]\nlock=[{'0 ' * frames}]\n"
            for person, box in enumerate(boxes)
        ]
        (top / f"hda_annotations/cam{camera}_rev1.txt").write_text("% vbb version=1.4\n" + "-----\n".join(tracks))
    return top


def mars(root, people):
    """Odd people train. Both of a test person's tracklets are queries, so the queries are all the matches."""
    top = root / "mars"
    for part, persons in (("train", range(1, people + 1, 2)), ("test", [-1, 0, *range(2, people + 1, 2)])):
        names, rows = [], []
        for person, camera in itertools.product(persons, (1, 2)):
            label = "00-1" if person < 0 else f"{person:04d}"
            rows.append([len(names) + 1, len(names) + 3, person, camera])
            for frame in range(1, 4):
                names.append(f"{label}C{camera}T0001F{frame:03d}.jpg")
                save(top / f"bbox_{part}" / label / names[-1], ("mars", person))
        save_mat(top / f"info/tracks_{part}_info.mat", **{f"track_{part}_info": np.array(rows, np.int32)})
        (top / f"info/{part}_name.txt").write_bytes("".join(f"{name}\r\n" for name in names).encode())
    save_mat(top / "info/query_IDX.mat", query_IDX=np.arange(5, len(rows) + 1, dtype=np.uint16)[None])
    return top


def prw(root, people):
    """Odd people are asked for. Each frame has one of the people and someone without an identity."""
    top = root / "PRW-v16.04.20"
    frames, queries = {"train": [], "test": []}, []
    for person, (number, camera) in itertools.product(range(1, people + 1), enumerate((1, 1, 2))):
        name = f"c{camera}s1_{person:03d}{number:03d}"
        pixels, boxes = scene([("prw", person), ("passer-by", name)], name)
        save(top / f"frames/{name}.jpg", pixels=pixels)
        variable = ("box_new", "anno_file", "anno_previous")[number]
        save_mat(top / f"annotations/{name}.jpg.mat", **{variable: np.array([[person, *boxes[0]], [-2, *boxes[1]]])})
        frames["test" if person % 2 else "train"].append(name)
        if person % 2 and number == 0:
            queries.append(f"{person} {' '.join(f'{value:.6f}' for value in boxes[0])} {name}\r\n")
    for part, names in frames.items():
        save_mat(top / f"frame_{part}.mat", **{f"img_index_{part}": cells(names)})
    (top / "query_info.txt").write_bytes("".join(queries).encode())
    return top


def prw_camera6(root, people):
    top = root / "prw-c6s1"
    images, annotations = [{"id": -1, "file_name": "c1s1_000001.jpg"}], []
    for number, (person, shot) in enumerate(itertools.product(range(1, people + 1), range(2))):
        pixels, boxes = scene([("prw", person)], shot)
        images.append({"id": number, "file_name": save(top / f"frames/c6s1_{number:06d}.jpg", pixels=pixels).name})
        annotations.append({"image_id": number, "bbox": boxes[0], "person_id": person - 1})
    (top / "train_pid.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    return top


def cuhk_sysu(root, people):
    """Odd people are asked for. Each is in two scenes, and a gallery lists the second with one stranger's scene."""
    top = root / "CUHK-SYSU"
    images, sightings = [], {person: [] for person in range(1, people + 1)}
    for person, shot in itertools.product(sightings, range(2)):
        name = f"s{2 * person + shot}.jpg"
        pixels, boxes = scene([("sysu", person), ("passer-by", name)], name)
        save(top / "Image/SSM" / name, pixels=pixels)
        located = [{"idlocate": np.array([box], np.uint8), "ishard": 0} for box in [*boxes, [3, 3, 0, 9]]]
        images.append({"imname": name, "nAppear": 3, "box": structs(located)})
        sightings[person].append({"imname": name, **located[0]})
    tested = [person for person in sightings if person % 2]
    save_mat(top / "annotation/Images.mat", Img=structs(images))
    save_mat(top / "annotation/pool.mat", pool=cells([each["imname"] for p in tested for each in sightings[p]]))
    trained = [{"idname": f"p{p}", "nAppear": 2, "scene": structs(sightings[p])} for p in sightings if p % 2 == 0]
    save_mat(top / "annotation/test/train_test/Train.mat", Train=cells(trained))
    lists = [
        {
            "Query": {**sightings[person][0], "idname": f"p{person}"},
            "Gallery": structs([sightings[person][1], {**sightings[other][0], "idlocate": np.empty((1, 0))}]),
        }
        for person, other in zip(tested, np.roll(tested, 1), strict=True)
    ]
    for size in (50, 100, 500, 1000, 2000, 4000):
        save_mat(top / f"annotation/test/train_test/TestG{size}.mat", **{f"TestG{size}": structs(lists)})
    save_mat(top / "annotation/test/subset/Occlusion.mat", Occlusion1=structs(lists[:1]))
    save_mat(top / "annotation/test/subset/Resolution.mat", Test_Size=structs(lists[1:]))
    return top


MAKERS = {
    "3dpes": named("3DPeS", "RGB/{}_3_FRAME_26_RGB.bmp", "RGB/{}_B_4_FRAME_70_RGB.bmp"),
    "caviar4reid": named("CAVIAR4REID", "CAVIARa/{:04d}001.jpg", "CAVIARa/{:04d}011.jpg"),
    "cuhk01": named("CUHK01", *(f"campus/{{:04d}}00{number}.png" for number in range(1, 5))),
    "cuhk02": named("Dataset", *(f"P{pair}/cam{view}/{{:03d}}_0{view}.png" for pair in "12" for view in "12")),
    "cuhk03": cuhk03,
    "cuhk_sysu": cuhk_sysu,
    "grid": grid,
    "hda": hda,
    "ilids": named("i-LIDS_Pedestrian", "Persons/{:04d}001.jpg", "Persons/{:04d}002.jpg"),
    "ilids_vid": ilids_vid,
    "market1501": market1501,
    "mars": mars,
    "msmt17": msmt17,
    "prid2011": prid2011,
    "prid2011_video": prid2011_video,
    "prw": prw,
    "prw_camera6": prw_camera6,
    "sarc3d": named("SARC3D", "{:03d}_front.bmp", "{:03d}_back.bmp", "{:03d}_left.bmp", "{:03d}_Right.bmp"),
    "viper": named("VIPeR", "cam_a/{:03d}_45.bmp", "cam_b/{:03d}_90.bmp"),
    "ward": named("WARD", *(f"{{:04d}}000{camera}000{frame}.png" for camera in "123" for frame in "12")),
}


def make_layout(name, data_root, people=8):
    """Writes a set as it unpacks, and returns its top folder. Every card reads the files of one of `MAKERS`."""
    return MAKERS[name](data_root, people)
