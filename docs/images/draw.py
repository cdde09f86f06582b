"""Draws a landscape, runs it through a pixring server and saves the pictures beside this file."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

import pixring

WIDTH, HEIGHT, GAP = 320, 200, 8

Pixels = NDArray[np.uint8]


def landscape() -> Image.Image:
    """A hazy sky over hills and houses in deep shadow."""
    y, x = np.indices((HEIGHT, WIDTH))
    light = 170 - y / 5 + 4 * np.sin(y / 7 + 2 * np.sin(x / 40))
    light += 40 * np.exp(-((np.hypot(x - 240, y - 45) / 18) ** 4))
    for ridge, tone in (85, 110), (115, 70), (145, 42):
        depth = y - ridge - 12 * np.sin(x / 45 + ridge) - 4 * np.sin(x / 13 + tone)
        light = np.where(depth > 0, tone - depth / 6 + 2 * np.sin(depth / 2 + x / 9), light)
    picture = Image.fromarray((light[..., None] * [0.8, 1, 1.15]).astype(np.uint8))
    draw = ImageDraw.Draw(picture)
    for left, top, size in (40, 160, 30), (130, 170, 22), (215, 155, 36):
        right, bottom = left + size, top + size * 0.7
        draw.rectangle((left, top, right, bottom), (58, 48, 42))
        draw.polygon((left - 4, top, left + size / 2, top - size / 2, right + 4, top), (40, 22, 20))
        draw.rectangle((left + 4, top + 6, left + size / 2.5, bottom), (30, 30, 30))
    return picture


def speckled_lettering() -> Pixels:
    page = Image.new("L", (WIDTH, HEIGHT), 255)
    font = ImageFont.load_default(88)
    ImageDraw.Draw(page).text((WIDTH / 2, HEIGHT / 2), "pixring", 0, font, "mm", stroke_width=2)
    flipped = np.random.default_rng(0).random((HEIGHT, WIDTH)) < 0.1
    return np.where((np.asarray(page) < 128) != flipped, 0, 255).astype(np.uint8)


def chart(colour: Image.Image) -> Image.Image:
    counts = pixring.histogram(np.asarray(colour), bins=64, channel_axis=-1)
    picture = Image.new("RGB", (WIDTH, HEIGHT), "whitesmoke")
    heights = counts / counts.max() * (HEIGHT - GAP)
    for channel, name in zip(heights, ("red", "green", "blue"), strict=True):
        points = [(i * WIDTH / 63, HEIGHT - 2 - height) for i, height in enumerate(channel)]
        ImageDraw.Draw(picture).line(points, name, 2)
    return picture


def search(grey: Pixels) -> tuple[Image.Image, Image.Image]:
    template = np.rot90(grey[132:186, 205:265], -1)
    best = pixring.match(grey, template)
    x, y = int(best["x"]), int(best["y"])
    height, width = np.rot90(template, int(best["pose"])).shape
    found = Image.fromarray(grey).convert("RGB")
    ImageDraw.Draw(found).rectangle((x, y, x + width - 1, y + height - 1), outline="gold", width=2)
    return Image.fromarray(template), found


def save(name: str, before: Image.Image, after: Image.Image) -> None:
    pair = Image.new(after.mode, (before.width + GAP + after.width, HEIGHT), "white")
    pair.paste(before, (0, (HEIGHT - before.height) // 2))
    pair.paste(after, (before.width + GAP, 0))
    pair.save(Path(__file__).with_name(f"{name}.png"), optimize=True)


def main() -> None:
    colour = landscape()
    grey, speckled = np.asarray(colour.convert("L")), speckled_lettering()
    for name, before, after in (
        ("quantize", grey, pixring.quantize(grey)),
        ("equalize", grey, pixring.equalize(grey)),
        ("clahe", grey, pixring.clahe(grey, clip=6, grid=(4, 4))),
        ("invert", grey, pixring.invert(grey)),
        ("restore", speckled, pixring.restore(speckled)),
    ):
        save(name, Image.fromarray(before), Image.fromarray(after))
    save("histogram", colour, chart(colour))
    save("match", *search(grey))


if __name__ == "__main__":
    main()
