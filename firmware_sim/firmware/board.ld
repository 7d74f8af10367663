/* The board's memory. The emulator maps exactly these regions, so they are hard limits. */
MEMORY
{
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 64K
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 96K
}

ENTRY(board_reset)

SECTIONS
{
    .vectors : { KEEP(*(.vectors)) } > FLASH
    /* A separate section, so that the runtime's own instructions can be counted. */
    .runtime : { KEEP(*nw_*.o(.text .text.* .rodata .rodata.*)) *navwatch.o(.text .text.*) } > FLASH
    .text : { KEEP(*(.text.board_receive_block .rodata.coast_state_sizes)) *(.text .text.* .rodata .rodata.*) } > FLASH

    /* The stack comes first, so that an overflow faults instead of corrupting data. */
    .stack (NOLOAD) : { . += 8K; stack_top = .; } > RAM
    .bss (NOLOAD) : ALIGN(4) { bss_start = .; *(.bss .bss.* COMMON) . = ALIGN(4); bss_end = .; } > RAM
    .data : { *(.data .data.*) } > RAM
    /DISCARD/ : { *(.ARM.exidx .ARM.exidx.*) }
}

flash_end = ORIGIN(FLASH) + LENGTH(FLASH);
ram_end = ORIGIN(RAM) + LENGTH(RAM);
ASSERT(SIZEOF(.data) == 0, "board_reset does not copy initialised data");
