#include "tests/fuzz/sample_snapshot.h"

#include <limits.h>
#include <unistd.h>

#include "daemon/store/publisher.h"
#include "daemon/store/winners.h"
#include "schema/fields_json.h"
#include "schema/ops/shapes.h"
#include "schema/snapshot.h"
#include "tests/fuzz/fuzz.h"

static void publish(const char *socket)
{
    gt_error error;
    gt_store *store = gt_store_open(":memory:", &error);
    gt_store_device gpu = {GT_DEVICE_GPU, SAMPLE_UUID, SAMPLE_TARGET};
    REQUIRE(store && gt_store_define_op(store, fuzz_op("fused_moe"), &error) &&
            gt_store_set_devices(store, &gpu, 1, &error));
    gt_publisher *publisher = gt_publisher_open(store, socket, &error);
    REQUIRE(publisher);
    for (int tokens = 1; tokens <= 256; tokens *= 16) {
        gt_fields shape, config;
        REQUIRE(gt_fields_parse(SAMPLE_AXES, &shape, &error) &&
                gt_fields_parse("kind=team wide=true", &config, &error) &&
                gt_fields_set(&shape, "tokens", gt_value_int(tokens), &error) &&
                gt_fields_set(&config, "tokens", gt_value_int(tokens), &error));
        /* As the daemon does, so that the other axes get their defaults. */
        cJSON *request = gt_json_from_fields(&shape);
        REQUIRE(gt_shape_read(fuzz_op("fused_moe"), request, true, &shape, &error));
        cJSON_Delete(request);
        gt_store_key key = {"fused_moe", SAMPLE_TARGET, &shape};
        REQUIRE(gt_store_put_winner(store, &key, &config, GT_ORIGIN_TUNED, NULL, &error) &&
                gt_publish(publisher, &error));
    }
    gt_publisher_close(publisher);
    gt_store_close(store);
}

const sample_snapshot *sample_snapshot_get(void)
{
    static unsigned char bytes[1 << GT_SNAPSHOT_MIN_LOG2];
    static sample_snapshot sample = {bytes, sizeof bytes, 0};
    if (sample.used)
        return &sample;
    char socket[96], path[PATH_MAX];
    snprintf(socket, sizeof socket, "%s/socket", fuzz_folder());
    snprintf(path, sizeof path, "%s" GT_SNAPSHOT_SUFFIX, socket);
    publish(socket);
    FILE *file = fopen(path, "rbe");
    REQUIRE(file && fread(bytes, 1, sizeof bytes, file) == sizeof bytes);
    fclose(file);
    unlink(path);
    for (sample.used = sizeof bytes; sample.used > 1 && bytes[sample.used - 1] == 0;)
        sample.used--;
    return &sample;
}
