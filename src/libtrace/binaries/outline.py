"""What a library file says of itself, whatever its format: what it needs, where it looks, and whether it can go."""

import mmap
import os
import struct
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from elftools.elf.elffile import ELFFile

from libtrace.binaries import elf, macho
from libtrace.binaries.symbols import c_string

ELF_MAGIC = b"\x7fELF"
ELF_MACHINES = {"EM_X86_64": "x86-64", "EM_386": "x86", "EM_AARCH64": "arm64", "EM_ARM": "arm"}
PE_MACHINES = {0x8664: "x86-64", 0x14C: "x86", 0xAA64: "arm64", 0x1C4: "arm"}
NO_DELETE, IS_PROGRAM, UNIQUE_BINDING, IS_DLL = 8, 0x8000000, 10, 0x2000
IMPORTS, DELAYED_IMPORTS = 1, 13
PROGRAM = "it is a program"


class NotALibrary(Exception):
    """It is of another format, or an object file or the like."""


class Damaged(Exception):
    pass


@dataclass(kw_only=True)
class Outline:
    """Of one architecture."""

    format: str
    architecture: str
    is_program: bool
    own_name: str | None = None
    dependencies: list[str] = field(default_factory=list)
    search_paths: list[str] = field(default_factory=list)
    exports: Collection[str] = ()
    stays_because: str | None = None  # it can never be unloaded
    may_stay_because: str | None = None
    device_code: range = range(0)  # where in the file


def looks_like_library(head: bytes) -> bool:
    """By its first 8 bytes."""
    return head.startswith((ELF_MAGIC, b"MZ")) or macho.is_macho(head)


def _elf_symbols(file: Any, dynamic: Any) -> list[tuple[str, int, bool]]:
    """The name and the binding of each, and whether it is defined."""
    for table in file.iter_sections("SHT_DYNSYM"):
        layout = "<>"[not file.little_endian] + ("IBxH16x" if file.elfclass == 64 else "I8xBxH")
        names = table.stringtable.data()
        return [
            (c_string(names, at), info >> 4, place != 0) for at, info, place in struct.iter_unpack(layout, table.data())
        ]
    symbols = ((each.name, each["st_info"]["bind"], each["st_shndx"]) for each in dynamic.iter_symbols())
    return [(name, UNIQUE_BINDING * (binding == "STB_LOOS"), place != "SHN_UNDEF") for name, binding, place in symbols]


def _of_elf(stream: BinaryIO, size: int) -> list[Outline]:
    file: Any = ELFFile(stream)
    if file["e_type"] not in ("ET_DYN", "ET_EXEC"):
        raise NotALibrary("it is an ELF file, but neither a library nor a program")
    ends = [
        file["e_shoff"] + file["e_shnum"] * file["e_shentsize"],
        file["e_phoff"] + file["e_phnum"] * file["e_phentsize"],
    ]
    if max(ends) > size or any(each["p_offset"] + each["p_filesz"] > size for each in file.iter_segments("PT_LOAD")):
        raise Damaged("it is cut short")
    dynamic = next(file.iter_segments("PT_DYNAMIC"), None)
    tags = list(dynamic.iter_tags()) if dynamic and dynamic["p_filesz"] else []
    flags = next((tag["d_val"] for tag in tags if tag["d_tag"] == "DT_FLAGS_1"), 0)
    machine = ELF_MACHINES.get(file["e_machine"], str(file["e_machine"]).removeprefix("EM_").lower())
    found = Outline(
        format="ELF", architecture=machine, is_program=file["e_type"] == "ET_EXEC" or bool(flags & IS_PROGRAM)
    )
    found.own_name = next((tag.soname for tag in tags if tag["d_tag"] == "DT_SONAME"), None)
    found.dependencies = [tag.needed for tag in tags if tag["d_tag"] == "DT_NEEDED"]
    lists = [tag.runpath for tag in tags if tag["d_tag"] == "DT_RUNPATH"]  # the loader then ignores the older kind
    lists = lists or [tag.rpath for tag in tags if tag["d_tag"] == "DT_RPATH"]
    found.search_paths = [folder for folders in lists for folder in folders.split(":")]
    if section := file.get_section_by_name(".nv_fatbin"):
        found.device_code = range(section["sh_offset"], min(size, section["sh_offset"] + section["sh_size"]))
    symbols = _elf_symbols(file, dynamic) if tags else []
    found.exports = {name for name, _, is_defined in symbols if is_defined}
    if found.is_program or flags & NO_DELETE:
        found.stays_because = PROGRAM if found.is_program else "it is linked with -z nodelete"
    elif any(binding == UNIQUE_BINDING and is_defined for _, binding, is_defined in symbols):
        found.may_stay_because = "it has GNU unique symbols, and stays if it is the first to supply one"
    elif any(name.startswith("__cxa_thread_atexit") and not is_defined for name, _, is_defined in symbols):
        found.may_stay_because = "it stays while a thread has one of its thread_local objects"
    return [found]


def _of_pe(stream: BinaryIO, size: int) -> list[Outline]:
    import pefile

    from libtrace.binaries.pe import PeBinary

    with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        header = int.from_bytes(content[60:64], "little")
        if b"\0" not in content[:64] or (
            size >= 64 and header + 4 <= size and content[header : header + 4] != b"PE\0\0"
        ):
            raise NotALibrary("it is not an ELF, PE or Mach-O file")
        try:
            pe: Any = pefile.PE(data=content, fast_load=True)
        except pefile.PEFormatError:
            raise Damaged("its headers are cut short or damaged") from None
        is_cut = any(each.PointerToRawData + each.SizeOfRawData > size for each in pe.sections if each.SizeOfRawData)
        if is_cut or len(pe.sections) < pe.FILE_HEADER.NumberOfSections:
            raise Damaged("it is cut short")
        pe.parse_data_directories([IMPORTS, DELAYED_IMPORTS], import_dllnames_only=True)
        imports = [*getattr(pe, "DIRECTORY_ENTRY_IMPORT", ()), *getattr(pe, "DIRECTORY_ENTRY_DELAY_IMPORT", ())]
        machine, is_program = pe.FILE_HEADER.Machine, not pe.FILE_HEADER.Characteristics & IS_DLL
        found = Outline(
            format="PE", architecture=PE_MACHINES.get(machine, f"machine {machine:#x}"), is_program=is_program
        )
        found.dependencies = list(dict.fromkeys(c_string(each.dll, 0) for each in imports))
        found.stays_because = PROGRAM if is_program else None
        for section in (each for each in pe.sections if each.Name == b".nv_fatb"):
            found.device_code = range(section.PointerToRawData, section.PointerToRawData + section.SizeOfRawData)
        try:
            found.exports = PeBinary(pe, content, None).exported_names()
        except pefile.PEFormatError:
            raise Damaged("its tables are damaged") from None
        return [found]


def _why_dyld_keeps(image: macho.MachO) -> str | None:
    """As MachOAnalyzer::neverUnload in dyld decides."""
    objc = next(
        (image.content(each) for each in image.sections if each.name in ("__objc_imageinfo", "__image_info")), b""
    )
    reasons = {
        PROGRAM: image.kind == macho.EXECUTABLE,
        "it has Swift code": any(objc[5:6]),
        "it has Objective-C code": objc and image.kind != macho.BUNDLE,
        "it has thread-local variables": image.flags & macho.HAS_THREAD_LOCALS,
        "it has DTrace probes": any(each.flags & 0xFF == 0xF for each in image.sections),
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


def _of_macho(stream: BinaryIO, size: int) -> list[Outline]:
    stream.seek(0)
    if (head := stream.read(20))[:4] in macho.FAT_ENTRIES:
        stream.seek(int.from_bytes(head[16:], "big"))
        if stream.read(8) == b"!<arch>\n":
            raise NotALibrary("it is a static archive")
    images = macho.slices_in(stream)
    if not all(image.kind in (macho.EXECUTABLE, macho.DYLIB, macho.BUNDLE) for image in images):
        raise NotALibrary("it is a Mach-O file, but neither a library nor a program")
    return [
        Outline(
            format="Mach-O",
            architecture=image.architecture,
            is_program=image.kind == macho.EXECUTABLE,
            own_name=image.own_name,
            dependencies=image.dependencies,
            search_paths=image.search_paths,
            exports=image.exports,
            stays_because=_why_dyld_keeps(image),
        )
        for image in images
    ]


def read_outlines(stream: BinaryIO) -> list[Outline]:
    """One for each architecture. `stream` must be a real file. Raises NotALibrary or Damaged."""
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    if not looks_like_library(head := stream.read(8)):
        raise NotALibrary("it is not an ELF, PE or Mach-O file" if size else "it is empty")
    try:
        return (_of_elf if head.startswith(ELF_MAGIC) else _of_pe if head.startswith(b"MZ") else _of_macho)(
            stream, size
        )
    except (*elf.DAMAGED, *macho.DAMAGED, KeyError, AttributeError, TypeError, StopIteration) as error:
        raise Damaged(
            "it is cut short" if isinstance(error, macho.CutShort) else "it is cut short or damaged"
        ) from None
