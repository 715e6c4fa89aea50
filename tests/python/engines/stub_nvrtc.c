/* An NVRTC of version MAJOR.MINOR, whose every compilation fails with its name. */
#include <stdio.h>

int nvrtcVersion(int* major, int* minor) { return *major = MAJOR, *minor = MINOR, 0; }
int nvrtcGetNumSupportedArchs(int* count) { return *count = 2, 0; }
int nvrtcGetSupportedArchs(int* list) { return list[0] = 80, list[1] = 90, 0; }
int nvrtcCreateProgram(void) { return 0; }
int nvrtcDestroyProgram(void) { return 0; }
int nvrtcCompileProgram(void) { return 6; }
int nvrtcGetProgramLogSize(void* program, size_t* size) { return *size = 32, 0; }
int nvrtcGetProgramLog(void* program, char* log) { return sprintf(log, "stub %d.%d", MAJOR, MINOR) < 0; }
int nvrtcGetCUBINSize(void) { return 1; }
int nvrtcGetCUBIN(void) { return 1; }
int nvrtcGetPTXSize(void) { return 1; }
int nvrtcGetPTX(void) { return 1; }
