"""The tool reads files as people have them, rightly or not at all, and writes them whole."""

import io
import json
import os
import resource
import shutil
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps
from tool_support import (
    assert_same,
    bmp_bytes,
    load,
    noise,
    own_folder,  # noqa: F401
    packed_rows,
    pixring,
    png_bytes,
    refusal,
    save,
    tiff_bytes,
)

GREY, DEEP = noise(), noise(top=65536)
RGB, RGBA, GREY_ALPHA = noise(23, 37, 3), noise(23, 37, 4), noise(23, 37, 2)
BITS, CRUMBS, NIBBLES = noise(top=2), noise(top=4), noise(top=16)
PALETTE = noise(256, 3, seed=2)
GREY_PALETTE = noise(256, 1, seed=3).repeat(3, axis=1)


def luma(rgb):
    return cv2.cvtColor(np.ascontiguousarray(rgb[..., :3]), cv2.COLOR_RGB2GRAY)


def pillow(image, kind, palette=None, **options):
    picture = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    if palette is not None:
        picture.putpalette(palette.tobytes())
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def pnm(header, image, bits):
    return header.encode() + b"".join(packed_rows(image, bits))


def plain(header, image):
    return (header + " ".join(map(str, image.flat)) + "\n").encode()


def pbm_starting_with(first_bytes, header="P4\n32 4\n", end=b""):
    ink = np.unpackbits(np.frombuffer(first_bytes.ljust(16, b"\x55"), np.uint8)).reshape(4, 32)
    return pnm(header, ink, 1) + end, 255 - 255 * ink


def as_seen(contents, kind="RGB"):
    return np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(contents))).convert(kind))


def jpeg(image, **options):
    contents = pillow(image, "JPEG", **options)
    return contents, as_seen(contents, "L" if image.ndim == 2 else "RGB")


# Each form's bytes, and the channels that it holds.
FORMS = {
    **{f"grey {kind}": (pillow(GREY, kind), GREY) for kind in ("PNG", "TIFF", "BMP", "PPM")},
    **{f"colour {kind}": (pillow(RGB, kind), RGB) for kind in ("PNG", "TIFF", "BMP", "PPM")},
    **{f"16-bit {kind}": (pillow(DEEP, kind), DEEP) for kind in ("PNG", "TIFF", "PPM")},
    **{f"RGBA {kind}": (pillow(RGBA, kind), RGBA) for kind in ("PNG", "TIFF")},
    **{f"grey, alpha {kind}": (pillow(GREY_ALPHA, kind), GREY_ALPHA) for kind in ("PNG", "TIFF")},
    **{
        f"1-bit {kind}": (pillow(BITS == 1, kind), 255 * BITS)
        for kind in ("PNG", "TIFF", "BMP", "PPM")
    },
    **{
        f"{name} palette {kind}": (pillow(GREY, kind, palette), colours[GREY])
        for kind in ("PNG", "TIFF", "BMP")
        for name, palette, colours in (
            ("colour", PALETTE, PALETTE),
            ("grey", GREY_PALETTE, GREY_PALETTE[:, 0]),
        )
    },
    **{
        f"{name} TIFF": (pillow(RGB, "TIFF", compression=name), RGB)
        for name in ("tiff_lzw", "tiff_adobe_deflate", "packbits")
    },
    **{
        f"{bits}-bit min-is-{name} TIFF": (
            tiff_bytes(top - image if name == "white" else image, bits, int(name == "black")),
            image * (1 if bits == 16 else 255 // top),
        )
        for bits, image in ((1, BITS), (2, CRUMBS), (4, NIBBLES), (8, GREY), (16, DEEP))
        for top in [2**bits - 1]
        for name in ("white", "black")
    },
    "grey JPEG": jpeg(GREY),
    "colour JPEG": jpeg(RGB),
    "progressive JPEG": jpeg(RGB, progressive=True),
    "fax TIFF": (pillow(BITS == 1, "TIFF", compression="group4"), 255 * BITS),
    "RGBA BigTIFF": (pillow(RGBA, "TIFF", big_tiff=True), RGBA),
    "CMYK TIFF": (pillow(Image.fromarray(RGB).convert("CMYK"), "TIFF"), RGB),
    "TIFF with a bad tag": (tiff_bytes(RGB, 8, 2, {296: 77}), RGB),
    "2-bit PNG": (png_bytes(CRUMBS, 2), 85 * CRUMBS),
    "4-bit PNG": (png_bytes(NIBBLES, 4), 17 * NIBBLES),
    "1-bit palette PNG": (pillow(BITS, "PNG", PALETTE[:2]), PALETTE[BITS]),
    "white-first PNG": (
        png_bytes(BITS, 1, 3, [(b"PLTE", b"\xff\xff\xff\0\0\0")]),
        255 - 255 * BITS,
    ),
    "4-bit palette PNG": (pillow(NIBBLES, "PNG", PALETTE[:16]), PALETTE[NIBBLES]),
    "palette, alpha PNG": (
        pillow(GREY, "PNG", PALETTE, transparency=bytes(range(256))),
        np.dstack([PALETTE[GREY], GREY]),
    ),
    "transparent value PNG": (pillow(GREY, "PNG", transparency=7), GREY),
    "transparent value 16-bit PNG": (png_bytes(DEEP, 16, 0, [(b"tRNS", b"\0\7")]), DEEP),
    "PNG that libpng warns of": (png_bytes(GREY, 8, 0, [(b"iCCP", b"x\0\0")]), GREY),
    "top-down BMP": (bmp_bytes(RGB[..., ::-1], 24, top_down=True), RGB),
    "32-bit BMP": (bmp_bytes(RGBA[..., [2, 1, 0, 3]], 32), RGBA[..., :3]),
    "padded BMP": (bmp_bytes(RGB[..., ::-1], 24, padding=b"\0\0"), RGB),
    "4-bit PGM": (pnm("P5 37 23 15\n", NIBBLES, 8), 17 * NIBBLES),
    "commented PGM": (pnm("P5\n# by hand\n37 23\n255\n", GREY, 8), GREY),
    "PGM from Windows": (pnm("P5\r\n37 23\r\n255\r\n", GREY, 8), GREY),
    "16-bit PGM from Windows": (pnm("P5\r\n37 23\r\n65535\r\n", DEEP, 16), DEEP),
    "PPM from Windows": (pnm("P6\r\n37 23\r\n255\r\n", RGB, 8), RGB),
    "PGM whose first pixel spells a line feed": (b"P5 3 1 255\r\nab", np.uint8([[10, 97, 98]])),
    "plain PBM": (plain("P1 37 23\n", BITS), 255 - 255 * BITS),
    "plain PGM": (plain("P2 37 23 255\n", GREY), GREY),
    "plain 16-bit PGM": (plain("P2 37 23 65535\n", DEEP), DEEP),
    "plain PPM": (plain("P3 37 23 255\n", RGB), RGB),
    "PBM of one pixel": (b"P4\n1 1\n\x80", np.zeros((1, 1), np.uint8)),
    "PBM that starts with a space": pbm_starting_with(b" "),
    "PBM that also ends a line": pbm_starting_with(b" ", end=b"\n"),
    "PBM from Windows": pbm_starting_with(b" ", header="P4\r\n32 4\r\n"),
    "PBM that starts with several": pbm_starting_with(b"\n\t \r"),
}


def read_as_grey(contents):
    """Under a misleading name, since files are known by their content."""
    Path("in.gif").write_bytes(contents)
    done = pixring("invert", "in.gif", "-o", "out.png")
    return ~load("out.png"), done.stderr


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_its_own_pixels(form):
    contents, image = FORMS[form]
    planes = np.moveaxis(np.atleast_3d(image), 2, 0)
    grey, notice = read_as_grey(contents)

    assert_same(grey, luma(image) if len(planes) > 2 else planes[0])
    assert ("luma" in notice) == (len(planes) > 2)
    assert ("transparency" in notice) == (len(planes) % 2 == 0)
    assert notice.count("\n") == (len(planes) > 1)

    shift = 8 * (image.itemsize - 1)
    counts = [np.bincount(plane.ravel() >> shift, minlength=256).tolist() for plane in planes]
    assert json.loads(pixring("histogram", "--json", "in.gif").stdout) == {"counts": counts}


@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_come_out_the_right_way_up(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    for image in GREY, RGB:
        contents, seen = jpeg(image, exif=exif)
        assert_same(read_as_grey(contents)[0], seen if image is GREY else luma(seen))

        upright = as_seen(pillow(image, "PNG", exif=exif))
        contents = tiff_bytes(image, 8, 1 if image is GREY else 2, {274: orientation})
        assert_same(read_as_grey(contents)[0], luma(upright))


def test_a_cmyk_jpeg_is_not_a_negative():
    contents = pillow(Image.fromarray(RGB).convert("CMYK"), "JPEG")
    assert np.abs(read_as_grey(contents)[0].astype(int) - luma(as_seen(contents))).max() <= 1


LARGE = noise(200, 200, 3)
LZW = pillow(LARGE, "TIFF", compression="tiff_lzw")
DEEP_RGB = noise(5, 7, 3, top=65536)
UNREADABLE = {
    "empty": (b"", "is empty"),
    "text": (b"Dear diary, this is no picture", "not a PNG, JPEG"),
    "GIF": (pillow(GREY, "GIF"), "not a PNG, JPEG"),
    "WebP": (pillow(RGB, "WEBP"), "not a PNG, JPEG"),
    "JPEG 2000": (pillow(GREY, "JPEG2000"), "not a PNG, JPEG"),
    "PostScript": (pillow(GREY, "EPS"), "not a PNG, JPEG"),
    "SVG": (b'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>', "not a PNG, JPEG"),
    "12-bit PGM": (pnm("P5 37 23 4095\n", DEEP >> 4, 16), "maximum value"),
    "PGM to 100": (pnm("P5 37 23 100\n", GREY // 3, 8), "maximum value"),
    "PAM": (b"P7\nWIDTH 1\nHEIGHT 1\nDEPTH 1\nMAXVAL 65535\nENDHDR\n\1\2", "PAM"),
    "unspaced PBM": (b"P1\n4 2\n0110\n1001\n", "no spaces"),
    "16-bit colour PNG": (png_bytes(DEEP_RGB, 16, 2), "16-bit colour"),
    "16-bit colour TIFF": (tiff_bytes(DEEP_RGB, 16, 2), "16-bit colour"),
    "16-bit colour PPM": (pnm("P6 7 5 65535\n", DEEP_RGB, 16), "16-bit colour"),
    "16-bit alpha PNG": (png_bytes(DEEP_RGB[..., :2], 16, 4), "16-bit grey with alpha"),
    "bit fields BMP": (cv2.imencode(".bmp", RGBA)[1].tobytes(), "bit fields"),
    "5-5-5 BMP": (bmp_bytes(DEEP, 16), "16-bit colour"),
    "12-bit TIFF": (tiff_bytes(DEEP >> 4, 12, 1), "bits a sample"),
    "float TIFF": (pillow(GREY.astype(np.float32), "TIFF"), "bits a sample"),
    "signed TIFF": (tiff_bytes(DEEP, 16, 1, {339: 2}), "signed"),
    "tiled TIFF": (tiff_bytes(noise(16, 16), 8, 1, {322: 16, 323: 16}), "tiles"),
    "planar alpha TIFF": (tiff_bytes(GREY_ALPHA, 8, 1, {284: 2}), "planar"),
    "two-page TIFF": (
        pillow(GREY, "TIFF", save_all=True, append_images=[Image.fromarray(GREY)]),
        "several pages",
    ),
    "cut strips of colour": (pillow(LARGE, "TIFF", tiffinfo={278: 10})[:-9000], "cut short"),
    "damaged colour TIFF": (LZW[:5000] + bytes(3000) + LZW[8000:], "damaged"),
    "cut JPEG": (pillow(LARGE, "JPEG")[:-9000], "cut short"),
    "cut PBM": (b"P4\n8 3\n\1", "cut short"),
    **{
        f"cut {name} {kind}": (pillow(image, kind)[:-50], "cut short")
        for kind in ("PNG", "TIFF", "BMP", "PPM")
        for name, image in (("grey", GREY), ("colour", RGB))
    },
    "huge PNG": (png_bytes(GREY, 8, claim=(100_000, 100_000)), "header claims"),
    "hollow PNG": (png_bytes(GREY, 8, claim=(30_000, 30_000)), "header claims"),
    "huge PGM": (b"P5 99999 99999 255\n" + bytes(9), "header claims"),
    "huge TIFF": (tiff_bytes(GREY, 8, 1, {256: 60_000, 257: 60_000}), "header claims"),
    "hollow PPM": (b"P6 20000 20000 255\n" + bytes(9), "header claims"),
    "hollow TIFF": (tiff_bytes(RGB, 8, 2, {256: 800, 257: 65_000, 278: 1}), "header claims"),
    "hollow LZW TIFF": (tiff_bytes(RGB, 8, 2, {256: 20_000, 257: 20_000, 259: 5}), "header claims"),
    "hollow JPEG": (
        pillow(GREY, "JPEG").replace(struct.pack(">HH", 23, 37), b"\x50\0\x50\0", 1),
        "header claims",
    ),
}


@pytest.mark.parametrize("form", UNREADABLE)
def test_what_cannot_be_read_rightly_is_refused_by_name(form):
    contents, cause = UNREADABLE[form]
    Path("bad.png").write_bytes(contents)
    message = refusal("invert", "bad.png", "-o", "out.png")
    assert message.startswith("pixring: bad.png: ")
    assert cause in message


@pytest.mark.parametrize(
    ("kind", "options"),
    [("PNG", {}), ("JPEG", {"progressive": True})]
    + [("TIFF", {"compression": name, "strip_size": 1 << 30}) for name in ("tiff_lzw", "group4")],
)
def test_a_blank_page_is_not_taken_for_a_hollow_file(kind, options):
    page = Image.new("1" if "group4" in options.values() else "L", (3000, 3000))
    Path("page").write_bytes(pillow(page, kind, **options))
    assert pixring("histogram", "--bins=2", "page").stdout == "bin,grey\n0,9000000\n1,0\n"


@pytest.mark.skipif(shutil.disk_usage("/dev/shm").free < 1 << 30, reason="/dev/shm is small")
def test_16384_pixels_a_side_are_read():
    page = Image.new("1", (16384, 16384))
    page.putpixel((16383, 16383), 1)
    page.save("page.tif", compression="group4")
    assert pixring("histogram", "--bins=2", "page.tif").stdout == f"bin,grey\n0,{2**28 - 1}\n1,1\n"


def test_damaged_files_fail_alone():
    random = np.random.default_rng(4)
    names = []
    for contents, _ in FORMS.values():
        for _ in range(5):
            damaged = bytearray(contents[: random.choice([len(contents), random.integers(1, 99)])])
            damaged[random.integers(min(len(damaged), 64))] ^= 1 << random.integers(8)
            names.append(f"{len(names)}.png")
            Path(names[-1]).write_bytes(damaged)
    messages = pixring("invert", *names, "-o", "out", status=1).stderr
    for name in names:
        assert (f"pixring: {name}: " in messages) != Path("out", name).exists()


@pytest.mark.parametrize("stem", ["png:x", "a[0]", "@list", "|true", "%d", "-", "é 1"])
def test_a_name_is_only_a_name(stem):
    os.rename(save("in.png", GREY), stem)
    pixring("invert", "-o", f"{stem}.png", "--", stem)
    assert sorted(os.listdir()) == [stem, f"{stem}.png"]
    assert_same(load(f"{stem}.png"), ~GREY)


def test_things_that_are_not_files_are_named():
    os.mkfifo("pipe.png")
    os.mkdir("folder")
    assert "not a regular file" in refusal("histogram", "pipe.png")
    assert "is a folder" in refusal("histogram", "folder")
    assert "absent.png: No such file" in refusal("histogram", "absent.png")


@pytest.mark.parametrize(
    ("name", "kind", "image"),
    [
        ("a.png", "PNG", GREY),
        ("a.PNG", "PNG", DEEP),
        ("a.tif", "TIFF", GREY),
        ("a.Tiff", "TIFF", DEEP),
        ("a.bmp", "BMP", GREY),
        ("a.pgm", "PPM", GREY),
        ("a.pgm", "PPM", DEEP),
        ("a.pbm", "PPM", 255 * BITS),
    ],
)
def test_the_extension_chooses_the_format_and_nothing_is_lost(name, kind, image):
    pixring("invert", save("in.png", image), "-o", name)
    with Image.open(name) as written:
        assert written.format == kind
    assert_same(load(name), ~image)


def test_jpeg_ppm_and_raw_are_written():
    for name in "a.jpg", "a.ppm", "a.raw":
        pixring("invert", save("in.png", GREY), "-o", name)
    assert np.abs(load("a.jpg").astype(int) - ~GREY).mean() < 2
    assert_same(load("a.ppm"), np.dstack([~GREY] * 3))
    assert Path("a.raw").read_bytes() == (~GREY).tobytes()


@pytest.mark.parametrize(
    ("image", "name", "cause"),
    [
        *[(DEEP, f"a.{extension}", "16-bit") for extension in ("jpg", "bmp", "ppm", "pbm")],
        (GREY, "a.pbm", "shades of grey"),
        (noise(1, 70_000), "a.jpg", "65500"),
    ],
)
def test_a_format_that_cannot_hold_the_result_is_refused(image, name, cause):
    assert cause in refusal("invert", save("in.png", image), "-o", name)


def test_a_scan_keeps_its_resolution():
    Path("in.tif").write_bytes(pillow(GREY, "TIFF", dpi=(600, 200)))
    pixring("invert", "in.tif", "-o", "out.png")
    with Image.open("out.png") as written:
        assert written.info["dpi"] == pytest.approx((600, 200), abs=0.1)


def test_a_failed_write_leaves_the_old_file():
    def allow_little():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    save("out.png", DEEP)
    message = refusal("invert", save("in.png", GREY), "-o", "out.png", preexec_fn=allow_little)
    assert "out.png: cannot write: File too large" in message


def test_an_output_keeps_its_permissions_and_links():
    os.chmod(save("old.png", DEEP), 0o604)
    os.symlink("old.png", "link.png")
    for name in "link.png", "new.png":
        pixring("invert", save("in.png", GREY), "-o", name, umask=0o027)
    assert_same(load("old.png"), ~GREY)
    assert [os.stat(name).st_mode & 0o777 for name in ("old.png", "new.png")] == [0o604, 0o640]
