/* Declare every symbol under its exported name, the superseded ones included. */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
