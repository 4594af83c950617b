#include "textflag.h"

GLOBL kernelClock<>(SB), NOPTR, $8 // The address of the kernel's clock_gettime.
GLOBL offset<>(SB), NOPTR, $8      // The address of the seconds to add, which lie outside Go's heap.

// func intercept(seconds *atomic.Int64) bool
TEXT ·intercept(SB), NOSPLIT, $0-9
	MOVQ  runtime·vdsoClockgettimeSym(SB), AX
	TESTQ AX, AX
	SETNE ret+8(FP)
	JEQ   done
	MOVQ  AX, kernelClock<>(SB)
	MOVQ  seconds+0(FP), AX
	MOVQ  AX, offset<>(SB)
	LEAQ  shiftedClock<>(SB), AX
	MOVQ  AX, runtime·vdsoClockgettimeSym(SB)

done:
	RET

// shiftedClock is called as C calls clock_gettime, on the system's stack: DI has the clock's id, and SI
// points to the seconds and nanoseconds of the result.
TEXT shiftedClock<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ  kernelClock<>(SB), AX
	TESTL DI, DI                // CLOCK_REALTIME is 0.
	JEQ   wall
	JMP   AX

wall:
	PUSHQ SI                    // This also aligns the stack for the call.
	CALL  AX
	POPQ  SI
	MOVQ  offset<>(SB), DX
	MOVQ  (DX), DX
	ADDQ  DX, (SI)
	RET
