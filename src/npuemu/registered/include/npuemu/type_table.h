// CANN's data types and formats, with the numbers that tiling keys and ACL share. The Python tools read this file too.
#pragma once

// X(name, number, bits, the kernel's type, numpy's name). A type that kernels lack is void.
#define NPUEMU_DATA_TYPES(X)                                                                                           \
    X(FLOAT, 0, 32, float, float32)                                                                                    \
    X(FLOAT16, 1, 16, half, float16)                                                                                   \
    X(INT8, 2, 8, int8_t, int8)                                                                                        \
    X(INT32, 3, 32, int32_t, int32)                                                                                    \
    X(UINT8, 4, 8, uint8_t, uint8)                                                                                     \
    X(INT16, 6, 16, int16_t, int16)                                                                                    \
    X(UINT16, 7, 16, uint16_t, uint16)                                                                                 \
    X(UINT32, 8, 32, uint32_t, uint32)                                                                                 \
    X(INT64, 9, 64, int64_t, int64)                                                                                    \
    X(UINT64, 10, 64, uint64_t, uint64)                                                                                \
    X(DOUBLE, 11, 64, double, float64)                                                                                 \
    X(BOOL, 12, 8, bool, bool)                                                                                         \
    X(STRING, 13, 0, void, string)                                                                                     \
    X(DUAL_SUB_INT8, 14, 8, void, dual_sub_int8)                                                                       \
    X(DUAL_SUB_UINT8, 15, 8, void, dual_sub_uint8)                                                                     \
    X(COMPLEX64, 16, 64, complex64, complex64)                                                                         \
    X(COMPLEX128, 17, 128, void, complex128)                                                                           \
    X(QINT8, 18, 8, void, qint8)                                                                                       \
    X(QINT16, 19, 16, void, qint16)                                                                                    \
    X(QINT32, 20, 32, void, qint32)                                                                                    \
    X(QUINT8, 21, 8, void, quint8)                                                                                     \
    X(QUINT16, 22, 16, void, quint16)                                                                                  \
    X(RESOURCE, 23, 64, void, resource)                                                                                \
    X(STRING_REF, 24, 0, void, string_ref)                                                                             \
    X(DUAL, 25, 40, void, dual)                                                                                        \
    X(VARIANT, 26, 64, void, variant)                                                                                  \
    X(BF16, 27, 16, bfloat16_t, bfloat16)                                                                              \
    X(UNDEFINED, 28, 0, void, undefined)                                                                               \
    X(INT4, 29, 4, int4b_t, int4)                                                                                      \
    X(UINT1, 30, 1, uint1b_t, uint1)                                                                                   \
    X(INT2, 31, 2, void, int2)                                                                                         \
    X(UINT2, 32, 2, void, uint2)                                                                                       \
    X(COMPLEX32, 33, 32, complex32, complex32)                                                                         \
    X(HIFLOAT8, 34, 8, hifloat8_t, hifloat8)                                                                           \
    X(FLOAT8_E5M2, 35, 8, fp8_e5m2_t, float8_e5m2)                                                                     \
    X(FLOAT8_E4M3FN, 36, 8, fp8_e4m3fn_t, float8_e4m3fn)                                                               \
    X(FLOAT8_E8M0, 37, 8, fp8_e8m0_t, float8_e8m0)                                                                     \
    X(FLOAT6_E3M2, 38, 6, void, float6_e3m2)                                                                           \
    X(FLOAT6_E2M3, 39, 6, void, float6_e2m3)                                                                           \
    X(FLOAT4_E2M1, 40, 4, fp4x2_e2m1_t, float4_e2m1)                                                                   \
    X(FLOAT4_E1M2, 41, 4, fp4x2_e1m2_t, float4_e1m2)                                                                   \
    X(HIFLOAT4, 42, 4, void, hifloat4)

// X(name, number)
#define NPUEMU_FORMATS(X)                                                                                              \
    X(NCHW, 0) X(NHWC, 1) X(ND, 2) X(NC1HWC0, 3) X(FRACTAL_Z, 4) X(NC1C0HWPAD, 5) X(NHWC1C0, 6) X(C1HWNC0, 9)          \
    X(NC1HWC0_C04, 12) X(FRACTAL_Z_C04, 13) X(CHWN, 14) X(HWCN, 16) X(C1HWNCoC0, 25) X(MD, 26) X(NDHWC, 27)            \
    X(FRACTAL_ZZ, 28) X(FRACTAL_NZ, 29) X(NCDHW, 30) X(DHWCN, 31) X(NDC1HWC0, 32) X(FRACTAL_Z_3D, 33) X(CN, 34)        \
    X(NC, 35) X(DHWNC, 36) X(FRACTAL_ZN_LSTM, 38) X(FRACTAL_Z_G, 39) X(RESERVED, 40) X(ALL, 41) X(NULL, 42)            \
    X(ND_RNN_BIAS, 43) X(FRACTAL_ZN_RNN, 44) X(NCL, 47) X(C1HWC0, 49) X(FRACTAL_NZ_C0_16, 50)                          \
    X(FRACTAL_NZ_C0_32, 51) X(FRACTAL_NZ_C0_2, 52) X(FRACTAL_NZ_C0_4, 53) X(FRACTAL_NZ_C0_8, 54) X(END, 55)            \
    X(MAX, 255)
