#include "tests/fuzz/fuzz.h"

#include <string.h>
#include <unistd.h>

#include "schema/ops/manifest.h"
#include "schema/util/embedded.h"
#include "schema/util/text.h"

enum { MAX_OPS = 64 };

extern const gt_embedded_file fuzz_manifests[];

void require_message(const gt_error *error)
{
    const char *at = error->message;
    REQUIRE(*at);
    for (size_t length; *at; at += length) {
        length = gt_utf8_length(at, strlen(at));
        REQUIRE(length > 0 && (strchr("\n\t", *at) || !gt_control_length(at, NULL)));
    }
}

char *fuzz_text(const uint8_t *data, size_t size)
{
    char *text = calloc(size + 1, 1);
    REQUIRE(text);
    return memcpy(text, data, size);
}

static void remove_folder(void)
{
    rmdir(fuzz_folder());
}

const char *fuzz_folder(void)
{
    static char folder[64];
    if (!folder[0]) {
        gt_copy(folder, sizeof folder, "/tmp/gputune-fuzz-XXXXXX");
        REQUIRE(mkdtemp(folder));
        atexit(remove_folder);
    }
    return folder;
}

char *fuzz_write(const char *name, const void *data, size_t size)
{
    char *path;
    REQUIRE(asprintf(&path, "%s/%s", fuzz_folder(), name) > 0);
    FILE *file = strchr(name, '/') ? NULL : fopen(path, "wbe");
    if (!file) {
        free(path);
        return NULL;
    }
    REQUIRE(fwrite(data, 1, size, file) == size && fclose(file) == 0);
    return path;
}

const gt_op *fuzz_op(const char *name)
{
    static gt_op *ops[MAX_OPS];
    for (int i = 0; i < MAX_OPS && fuzz_manifests[i].name; i++) {
        const char *text = fuzz_manifests[i].text;
        if (!ops[i])
            ops[i] = gt_manifest_parse(text, strlen(text), "", NULL);
        REQUIRE(ops[i]);
        if (strcmp(ops[i]->name, name) == 0)
            return ops[i];
    }
    return NULL;
}
