/* The interface between the portable firmware and a board. To port it, replace board.c and board.ld. */
#ifndef FIRMWARE_H
#define FIRMWARE_H

#include <stdint.h>

/* The board calls this with each byte that its UART receives. */
void firmware_receive(uint8_t byte);

/* The board implements this. It returns once the UART has accepted `byte`. */
void board_send(uint8_t byte);

#endif
