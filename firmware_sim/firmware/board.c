/* Start-up code and the UART of an Arm MPS2 AN386: a Cortex-M4F with a CMSDK UART. */
#include "firmware.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define UART_DATA REGISTER(0x40004000)
#define UART_STATE REGISTER(0x40004004)
#define UART_CONTROL REGISTER(0x40004008)
#define UART_INTERRUPT_CLEAR REGISTER(0x4000400C)
#define UART_DIVIDER REGISTER(0x40004010)
#define INTERRUPT_ENABLE REGISTER(0xE000E100)
#define INTERRUPT_CLEAR_PENDING REGISTER(0xE000E280)
#define RESET_CONTROL REGISTER(0xE000ED0C)
#define COPROCESSOR_ACCESS REGISTER(0xE000ED88)

enum {
    CLOCK_HZ = 25000000,
    BAUD = 115200,
    TX = 1 << 0, /* in the state: full; in the control register: enabled */
    RX = 1 << 1,
    RX_INTERRUPT_ENABLE = 1 << 3,
    UART_RX_IRQ = 1 << 0,
    FPU_FULL_ACCESS = 0xF << 20,
    REQUEST_RESET = 0x05FA0004
};

extern uint32_t stack_top[], bss_start[], bss_end[];

void board_send(uint8_t byte)
{
    while (UART_STATE & TX) {
    }
    UART_DATA = byte;
}

/* Interrupts stay masked: a pending one still ends the sleep, and needs no handler. */
static uint8_t receive_byte(void)
{
    while (!(UART_STATE & RX)) {
        __asm__ volatile("wfi");
        UART_INTERRUPT_CLEAR = RX;
        INTERRUPT_CLEAR_PENDING = UART_RX_IRQ;
    }
    return (uint8_t)UART_DATA;
}

/* For the emulator, which is slow at reading a register: it calls this in place of the loop below. */
void board_receive_block(const uint8_t *bytes, uint32_t count)
{
    while (count--)
        firmware_receive(*bytes++);
}

void board_reset(void)
{
    COPROCESSOR_ACCESS |= FPU_FULL_ACCESS;
    __asm__ volatile("cpsid i\n dsb\n isb" ::: "memory");
    for (uint32_t *word = bss_start; word < bss_end; word++)
        *word = 0;
    UART_DIVIDER = CLOCK_HZ / BAUD;
    UART_CONTROL = TX | RX | RX_INTERRUPT_ENABLE;
    INTERRUPT_ENABLE = UART_RX_IRQ;
    for (;;)
        firmware_receive(receive_byte());
}

/* Resets instead of hanging, because the host detects a reset and reloads the model. */
static void handle_fault(void)
{
    for (;;)
        RESET_CONTROL = REQUEST_RESET;
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[6])(void);
} vectors = {stack_top, {board_reset, handle_fault, handle_fault, handle_fault, handle_fault, handle_fault}};
