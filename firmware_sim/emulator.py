"""A Cortex-M4F with a UART, which runs a firmware image within the memory that its linker script gives."""

import io
import struct
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from elftools.elf.elffile import ELFFile

from .errors import BoardError

unicorn = import_module("unicorn")  # imported untyped, because its annotations are incomplete

_RAM_ADDRESS = 0x2000_0000
_UART_ADDRESS = 0x4000_4000
_SYSTEM_CONTROL_ADDRESS = 0xE000_E000
_PAGE_BYTES = 0x1000
_RX_BUFFER_ADDRESS = 0x6000_0000
_UART_DATA = 0
_THUMB_BIT = 1
_UNREACHABLE_ADDRESS = 0xFFFF_FFFE
_STACK_FILL_BYTE = b"\xa5"


class Image:
    """The flash segments of an ELF file, and the address ranges of its sections and symbols."""

    def __init__(self, data: bytes) -> None:
        elf = ELFFile(io.BytesIO(data))
        self.segments = [(s["p_paddr"], s.data()) for s in elf.iter_segments("PT_LOAD") if s["p_filesz"]]
        self.sections = {
            s.name: range(s["sh_addr"], s["sh_addr"] + s["sh_size"]) for s in elf.iter_sections()
        }
        self.symbols: dict[str, range] = {}
        table: Any = elf.get_section_by_name(".symtab")
        for symbol in table.iter_symbols():
            start = symbol["st_value"] & ~(_THUMB_BIT if symbol["st_info"]["type"] == "STT_FUNC" else 0)
            self.symbols[symbol.name] = range(start, start + symbol["st_size"])

    @property
    def flash_bytes(self) -> int:
        return sum(len(data) for _, data in self.segments)


@dataclass
class InstructionCounter:
    instruction_count: int = 0

    def pop_count(self) -> int:
        """Return `instruction_count` and reset it to 0."""
        count, self.instruction_count = self.instruction_count, 0
        return count


class EmulatedBoard:
    """A `Port`. Each write runs the firmware until it has handled the bytes.

    They bypass the UART's receive register, which would cost two Python callbacks for each byte.
    """

    def __init__(self, image: Image) -> None:
        self.image = image
        self._tx_buffer = bytearray()
        # A signal raised inside a callback from C is lost. Python delivers signals to the main thread, so the
        # CPU runs in another.
        self._executor = ThreadPoolExecutor(1, "emulator")
        self._cpu = cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
        cpu.ctl_set_cpu_model(unicorn.arm_const.UC_CPU_ARM_CORTEX_M4)
        cpu.mem_map(0, image.symbols["flash_end"].start, unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        cpu.mem_map(
            _RAM_ADDRESS,
            image.symbols["ram_end"].start - _RAM_ADDRESS,
            unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE,
        )
        cpu.mem_map(_SYSTEM_CONTROL_ADDRESS, _PAGE_BYTES)
        cpu.mem_map(_RX_BUFFER_ADDRESS, _PAGE_BYTES, unicorn.UC_PROT_READ)
        cpu.mmio_map(_UART_ADDRESS, _PAGE_BYTES, lambda *_: 0, None, self._write_uart, None)
        for address, data in image.segments:
            cpu.mem_write(address, data)
        self.reset()

    def reset(self) -> None:
        """Reset the CPU, refill the stack with `_STACK_FILL_BYTE`, and run the start-up code."""
        stack = self.image.sections[".stack"]
        self._cpu.mem_write(stack.start, _STACK_FILL_BYTE * len(stack))
        stack_top, entry = struct.unpack("<II", self._cpu.mem_read(0, 8))
        self._cpu.reg_write(unicorn.arm_const.UC_ARM_REG_SP, stack_top)
        self._run_firmware(entry, _UNREACHABLE_ADDRESS)

    def write(self, data: bytes) -> None:
        registers, symbols = unicorn.arm_const, self.image.symbols
        return_address = symbols["flash_end"].start - 4  # No code is there, so the emulation can stop at it.
        for offset in range(0, len(data), _PAGE_BYTES):
            block = data[offset : offset + _PAGE_BYTES]
            self._cpu.mem_write(_RX_BUFFER_ADDRESS, block)
            self._cpu.reg_write(registers.UC_ARM_REG_R0, _RX_BUFFER_ADDRESS)
            self._cpu.reg_write(registers.UC_ARM_REG_R1, len(block))
            self._cpu.reg_write(registers.UC_ARM_REG_LR, return_address | _THUMB_BIT)
            self._run_firmware(symbols["board_receive_block"].start, return_address)

    def read(self, timeout_s: float) -> bytes:
        """Return the pending output without waiting, because `write` has run the firmware until idle."""
        data, self._tx_buffer = bytes(self._tx_buffer), bytearray()
        return data

    def close(self) -> None:
        self._executor.shutdown()

    def read_words(self, symbol: str) -> tuple[int, ...]:
        addresses = self.image.symbols[symbol]
        return struct.unpack(f"<{len(addresses) // 4}I", self._cpu.mem_read(addresses.start, len(addresses)))

    def measure_stack_peak_bytes(self) -> int:
        """Return the peak stack usage since the last reset."""
        stack = self.image.sections[".stack"]
        return len(self._cpu.mem_read(stack.start, len(stack)).lstrip(_STACK_FILL_BYTE))

    def count_runtime_instructions(self) -> AbstractContextManager[InstructionCounter]:
        """Count the runtime's instructions, excluding `nw_crc32`, which the firmware calls for frames."""
        return self.count_instructions(self.image.sections[".runtime"], self.image.symbols["nw_crc32"])

    @contextmanager
    def count_instructions(self, included: range, *excluded: range) -> Iterator[InstructionCounter]:
        """Count the instructions executed at addresses in `included` and not in `excluded`."""
        counter = InstructionCounter()
        counts_by_block: dict[tuple[int, int], int] = {}

        def count_block(cpu: Any, address: int, size: int, _: None) -> None:
            if (address, size) not in counts_by_block:
                is_excluded = any(address in addresses for addresses in excluded)
                counts_by_block[address, size] = (
                    0 if is_excluded else _count_thumb_instructions(cpu.mem_read(address, size))
                )
            counter.instruction_count += counts_by_block[address, size]

        hook = self._cpu.hook_add(unicorn.UC_HOOK_BLOCK, count_block, None, included.start, included.stop - 1)
        self._cpu.ctl_flush_tb()  # code that is already translated would not call the hook
        try:
            yield counter
        finally:
            self._executor.submit(self._cpu.hook_del, hook).result()

    def _run_firmware(self, start_address: int, stop_address: int) -> None:
        """Run until `stop_address`, or until the firmware sleeps."""
        try:
            future = self._executor.submit(self._cpu.emu_start, start_address | _THUMB_BIT, stop_address)
        except RuntimeError:  # the interpreter is shutting down
            raise BoardError("the emulator has stopped") from None
        try:
            future.result()
        except unicorn.UcError as error:
            address = self._cpu.reg_read(unicorn.arm_const.UC_ARM_REG_PC)
            raise BoardError(f"the firmware faulted at {address:#x}: {error}") from None

    def _write_uart(self, _cpu: Any, offset: int, _size: int, value: int, _: None) -> None:
        if offset == _UART_DATA:
            self._tx_buffer.append(value & 0xFF)


def _count_thumb_instructions(code: bytearray) -> int:
    """A Thumb instruction takes four bytes if its first halfword is 0xE800 or more, else two."""
    count = offset = 0
    while offset < len(code):
        offset += 4 if code[offset + 1] >= 0xE8 else 2
        count += 1
    return count
