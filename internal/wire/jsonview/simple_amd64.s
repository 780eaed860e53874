#include "textflag.h"

// func crossAVX2(dst, src *byte, limit, step int, unescaped *[256]byte) (written, read int)
//
// AX counts the bytes read and BX those written. AX < limit leaves 33 bytes to read: a vector, and the byte after a
// backslash at its end. Each vector is stored whole, and what follows its plain part is written over.
TEXT ·crossAVX2(SB), NOSPLIT, $0-56
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ limit+16(FP), R8
	MOVQ step+24(FP), R9
	MOVQ unescaped+32(FP), R10
	MOVQ R9, R11
	ANDQ $32, R11

	MOVQ         $0x22, CX // a quote
	VMOVQ        CX, X1
	VPBROADCASTB X1, Y1
	MOVQ         $0x5c, CX // a backslash
	VMOVQ        CX, X2
	VPBROADCASTB X2, Y2
	MOVQ         $0x1f, CX // the last control character
	VMOVQ        CX, X3
	VPBROADCASTB X3, Y3
	XORQ         AX, AX
	XORQ         BX, BX

next:
	CMPQ      AX, R8
	JGE       done
	VMOVDQU   (SI)(AX*1), Y0
	VMOVDQU   Y0, (DI)(BX*1)
	VPCMPEQB  Y0, Y1, Y4
	VPCMPEQB  Y0, Y2, Y5
	VPMAXUB   Y0, Y3, Y6
	VPCMPEQB  Y6, Y3, Y6
	VPOR      Y4, Y5, Y4
	VPOR      Y4, Y6, Y4
	VPMOVMSKB Y4, CX
	TESTL     CX, CX
	JNZ       special
	ADDQ      $32, AX
	ADDQ      R11, BX
	JMP       next

special:
	BSFL    CX, CX
	ADDQ    CX, AX
	ANDQ    R9, CX
	ADDQ    CX, BX
	CMPB    (SI)(AX*1), $0x5c
	JNE     done
	MOVBLZX 1(SI)(AX*1), CX
	MOVBLZX (R10)(CX*1), CX
	TESTL   CX, CX
	JZ      done
	MOVB    CX, (DI)(BX*1)
	ADDQ    $2, AX
	SUBQ    R9, BX
	JMP     next

done:
	VZEROUPPER
	MOVQ BX, written+40(FP)
	MOVQ AX, read+48(FP)
	RET
