// A plain injected tracer: it counts the records of GPU work, and keeps none.
#include <cupti.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

static atomic_long records;

static void lend(uint8_t **buffer, size_t *size, size_t *most_records) {
    *size = 4 << 20;
    *buffer = calloc(1, *size);
    *most_records = 0;
}

static void count(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
    CUpti_Activity *record = NULL;
    while (cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS) records++;
    free(buffer);
}

static void report(void) {
    cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    fprintf(stderr, "%ld records\n", (long)records);
}

int InitializeInjection(void) {
    size_t one = 1;
    uint8_t yes = 1;
    CUpti_ActivityAttribute zeroed = CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER;
    int failed = cuptiActivitySetAttribute(zeroed, &one, &yes);
    failed |= cuptiActivityRegisterCallbacks(lend, count);
    failed |= cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    failed |= cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY);
    failed |= cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMSET);
    if (failed) abort();
    atexit(report);
    return 1;
}
