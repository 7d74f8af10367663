/* Opening a model of any kind. Omit this file from a build that omits a kind. MIT licence. */
#include "nw_core.h"

nw_status nw_open(nw_model *model, const void *file, size_t size)
{
    nw_status status = nw_open_drift(model, file, size);
    if (status == NW_WRONG_KIND)
        status = nw_open_coast(model, file, size);
    if (status == NW_WRONG_KIND)
        status = nw_open_gdop(model, file, size);
    if (status == NW_WRONG_KIND)
        status = nw_open_screen(model, file, size);
    return status == NW_WRONG_KIND ? NW_UNSUPPORTED : status;
}
