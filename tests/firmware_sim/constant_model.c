/* Asserts that a constant model equals the one that nw_open_coast reads from the same file. */
#include <assert.h>
#include <string.h>

#include "navwatch.h"
#include "navwatch_coast_model.h"

int main(void)
{
    static const nw_model constant = NAVWATCH_COAST_MODEL;
    static nw_model opened;
    static nw_coast coast;
    assert(nw_open_coast(&opened, navwatch_coast_model.bytes, sizeof navwatch_coast_model.bytes) == NW_OK);
    opened.driver = NULL;
    assert(!memcmp(&opened, &constant, sizeof opened));
    assert(nw_self_test(&constant) == NW_UNSUPPORTED);
    assert(nw_coast_self_test(&constant, &coast) == NW_UNSUPPORTED);
    return nw_coast_start(&coast, &constant, NW_BOAT) != NW_OK;
}
