#include "client/tunectl/model/model.h"

#include <stdlib.h>
#include <string.h>

#include "schema/util/memory.h"

void gt_model_note(const gt_model *model, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = gt_vformat(format, arguments);
    va_end(arguments);
    const cJSON *note = model->notes->child;
    while (note && strcmp(note->valuestring, text) != 0)
        note = note->next;
    if (!note)
        cJSON_AddItemToArray(model->notes, gt_must(cJSON_CreateString(text)));
    free(text);
}

void gt_model_free(gt_model *model)
{
    cJSON_Delete(model->notes);
    model->notes = NULL;
}
