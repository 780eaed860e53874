#include "textflag.h"

// SPLAT fills the vector y, whose lower half is x, with one byte.
#define SPLAT(byte, x, y) \
	MOVQ         $byte, CX \
	VMOVQ        CX, x     \
	VPBROADCASTB x, y

// Y1 has quotes, Y2 backslashes, and Y3 the last control character.
#define CONSTANTS \
	SPLAT(0x22, X1, Y1) \
	SPLAT(0x5c, X2, Y2) \
	SPLAT(0x1f, X3, Y3)

// CLASSIFY marks the quotes and control characters of Y0 in Y4, and its backslashes in Y5.
#define CLASSIFY \
	VPCMPEQB Y0, Y1, Y4 \
	VPCMPEQB Y0, Y2, Y5 \
	VPMAXUB  Y0, Y3, Y6 \
	VPCMPEQB Y6, Y3, Y6 \
	VPOR     Y4, Y6, Y4

// ESCAPE leaves in CX what the escape at AX stands for, or jumps to done if there is no simple one.
#define ESCAPE \
	CMPB    (SI)(AX*1), $0x5c \
	JNE     done              \
	MOVBLZX 1(SI)(AX*1), CX   \
	MOVBLZX (R10)(CX*1), CX   \
	TESTL   CX, CX            \
	JZ      done

// func copyAVX2(dst, src *byte, limit int, unescaped *[256]byte) (written, read int)
//
// AX counts the bytes read and BX those written. AX < limit leaves 33 bytes to read: a vector, and the byte after a
// backslash at its end. Each vector is stored whole, and what follows its plain part is written over.
TEXT ·copyAVX2(SB), NOSPLIT, $0-48
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ limit+16(FP), R8
	MOVQ unescaped+24(FP), R10
	CONSTANTS
	XORQ AX, AX
	XORQ BX, BX

next:
	CMPQ      AX, R8
	JGE       done
	VMOVDQU   (SI)(AX*1), Y0
	VMOVDQU   Y0, (DI)(BX*1)
	CLASSIFY
	VPOR      Y4, Y5, Y4
	VPMOVMSKB Y4, CX
	TESTL     CX, CX
	JNZ       special
	ADDQ      $32, AX
	ADDQ      $32, BX
	JMP       next

special:
	BSFL CX, CX
	ADDQ CX, AX
	ADDQ CX, BX
	ESCAPE
	MOVB CX, (DI)(BX*1)
	ADDQ $2, AX
	INCQ BX
	JMP  next

done:
	VZEROUPPER
	MOVQ BX, written+32(FP)
	MOVQ AX, read+40(FP)
	RET

// func skipAVX2(src *byte, limit int, unescaped *[256]byte) (read int)
//
// The common escapes, \n, \t and \", are passed without a branch, which would be mispredicted once for each line. A
// backslash that is itself escaped is never taken for the start of one, since the one before it is special and comes first.
TEXT ·skipAVX2(SB), NOSPLIT, $0-32
	MOVQ src+0(FP), SI
	MOVQ limit+8(FP), R8
	MOVQ unescaped+16(FP), R10
	CONSTANTS
	SPLAT(0x6e, X8, Y8)
	SPLAT(0x74, X9, Y9)
	XORQ AX, AX

next:
	CMPQ      AX, R8
	JGE       done
	VMOVDQU   (SI)(AX*1), Y0
	CLASSIFY
	VMOVDQU   1(SI)(AX*1), Y0
	VPCMPEQB  Y0, Y1, Y6
	VPCMPEQB  Y0, Y8, Y7
	VPCMPEQB  Y0, Y9, Y0
	VPOR      Y6, Y7, Y6
	VPOR      Y6, Y0, Y6
	VPAND     Y6, Y5, Y6
	VPOR      Y4, Y5, Y4
	VPMOVMSKB Y4, CX
	VPMOVMSKB Y6, DX         // where a common escape starts
	LEAL      (DX)(DX*1), BX
	ORL       DX, BX
	NOTL      BX
	ANDL      BX, CX
	JNZ       special
	ADDQ      $32, AX
	TESTL     DX, DX
	JNS       next
	INCQ      AX             // the last one ends in the next vector
	JMP       next

special:
	BSFL CX, CX
	ADDQ CX, AX
	ESCAPE
	ADDQ $2, AX
	JMP  next

done:
	VZEROUPPER
	MOVQ AX, read+24(FP)
	RET
