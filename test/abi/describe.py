"""Prints what a compiled program or a peer of another version relies on: libpixring's symbols and
their prototypes, and the constants and layouts of the public headers and of the protocol.

`make test-abi` compares this with abi.txt. After a release, lines may be added to that file and a
struct may grow at its end or into a reserved field; any other change breaks somebody.

Usage, from the top folder: describe.py BUILD
"""

import re
import subprocess
import sys
import tempfile

HEADERS = ["pixring.h", "pixring_job.h", "shm/protocol.h", "shm/ring.h"]
GCC = ["gcc", "-std=c11", "-D_GNU_SOURCE", "-I.", "-Ishm", "-Iproducers/lib", "-xc", "/dev/null"]
GCC += [f"-include{header}" for header in HEADERS]

PROTOCOL_TYPES = "message|refusal|hello|welcome|grow|lookup|status|message_type"
RING_TYPES = "wire_image|request|response|segment_header"
TYPES = re.compile(rf"pixring_\w+|{PROTOCOL_TYPES}|{RING_TYPES}")
MACROS = r"PIXRING_(?!VERSION |H |\w+_H? )|PROTOCOL_|SYSTEM_SOCKET|SEGMENT_|MAX_(SEGMENTS|DEPTH)"


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def read_dwarf(path):
    """Gives each entry by its offset: a dictionary of its attributes, tag and children."""
    entries, parents = {}, {}
    for line in output("readelf", "--debug-dump=info", path).splitlines():
        if found := re.match(r" <(\d+)><(\w+)>: .*\(DW_TAG_(\w+)\)", line):
            depth, entry = int(found[1]), {"tag": found[3], "children": []}
            entries[f"<0x{found[2]}>"] = parents[depth] = entry
            if depth:
                parents[depth - 1]["children"].append(entry)
        elif found := re.match(r" +<\w+> +DW_AT_(\w+) *: (?:\(.*\): )?(.*)", line):
            entry[found[1]] = found[2]
    return entries


def type_name(entries, reference):
    if reference is None:
        return "void"
    entry = entries[reference]
    if "name" in entry:
        return entry["name"]
    if entry["tag"] == "array_type":
        length = int(entry["children"][0]["upper_bound"], 0) + 1
        return f"{type_name(entries, entry['type'])}[{length}]"
    suffix = {"pointer_type": " *", "const_type": " const"}[entry["tag"]]
    return type_name(entries, entry.get("type")) + suffix


def members(entries, record, path, base=0):
    for member in record["children"]:
        offset = base + int(member.get("data_member_location", "0"), 0)
        name = f"{path}.{member['name']}" if "name" in member else path
        kind = entries[member["type"]]
        if kind["tag"] in ("structure_type", "union_type") and "name" not in kind:
            yield from members(entries, kind, name, offset)
        else:
            yield f"{name} at {offset}: {type_name(entries, member['type'])}"


def layouts(entries):
    for entry in sorted(entries.values(), key=lambda entry: entry.get("name", "")):
        if not TYPES.fullmatch(name := entry.get("name", "")):
            continue
        if entry["tag"] == "enumeration_type":
            for value in entry["children"]:
                yield f"{value['name']} = {int(value['const_value'], 0)}"
        elif entry["tag"] in ("structure_type", "union_type"):
            yield f"{name}: {int(entry['byte_size'], 0)} bytes"
            yield from members(entries, entry, name)


def describe(build, folder):
    for library, table in ("libpixring.so", "--dynamic"), ("libpixring.a", "--extern-only"):
        symbols = output("nm", table, "--defined-only", f"{build}/{library}")
        yield from sorted(f"{library}: {name}" for name in re.findall(r"\w \w (\S+)", symbols))

    keep_all = ["-g", "-fno-eliminate-unused-debug-types", "-aux-info", f"{folder}/prototypes"]
    output(*GCC, *keep_all, "-c", "-o", f"{folder}/headers.o")
    with open(f"{folder}/prototypes") as prototypes:
        yield from sorted(re.findall(r"extern (.*\bpixring_\w+ \(.*);", prototypes.read()))

    macros = output(*GCC, "-E", "-dM").splitlines()
    yield from sorted(line for line in macros if re.match(f"#define ({MACROS})", line))
    yield from layouts(read_dwarf(f"{folder}/headers.o"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(*describe(sys.argv[1], folder), sep="\n")
