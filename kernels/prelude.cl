/* The start of the one program that all files here make up. The probe defines the capitals. */
#define ON_DEVICE

#if HAS_FP64 && defined(cl_khr_fp64)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#elif HAS_FP64
#pragma OPENCL EXTENSION cl_amd_fp64 : enable
#endif

/* VECTOR(float, 4) is float4. OpenCL C has no name for a vector of one. */
#define PASTE(a, b) a##b
#define VECTOR(type, width) PASTE(type, width)
#define float1 float
#define double1 double
