#include "sampler/inject/stub.h"

#define RTLD_NOW 2

	.section .rodata
	.globl stub_code, stub_code_end
	.hidden stub_code, stub_code_end

/* On the borrowed thread: start the loader, and leave errno as it was. */
stub_code:
	push	%rbx
	push	%r12
	push	%r13
	mov	%rdi, %rbx
	call	*STUB_ERRNO_LOCATION(%rbx)
	mov	%rax, %r12
	mov	(%r12), %r13d
	lea	STUB_THREAD(%rbx), %rdi
	xor	%esi, %esi
	lea	.Lloader(%rip), %rdx
	mov	%rbx, %rcx
	call	*STUB_PTHREAD_CREATE(%rbx)
	mov	%eax, STUB_CREATE_RESULT(%rbx)
	mov	%r13d, (%r12)
	pop	%r13
	pop	%r12
	pop	%rbx
	ret

/* On a thread of its own, where waiting for the dynamic loader's lock holds nobody up. */
.Lloader:
	endbr64
	push	%rbx
	mov	%rdi, %rbx
	call	*STUB_PTHREAD_SELF(%rbx)
	mov	%rax, %rdi
	call	*STUB_PTHREAD_DETACH(%rbx)
	lea	STUB_PATH(%rbx), %rdi
	mov	$RTLD_NOW, %esi
	call	*STUB_DLOPEN(%rbx)
	test	%rax, %rax
	jz	.Lfailed
	mov	%rax, %rdi
	lea	STUB_SYMBOL(%rbx), %rsi
	call	*STUB_DLSYM(%rbx)
	test	%rax, %rax
	jz	.Lfailed
	lea	STUB_SOCKET(%rbx), %rdi
	call	*%rax
.Ldone:
	mov	%eax, STUB_OUTCOME(%rbx)
	xor	%eax, %eax
	pop	%rbx
	ret

.Lfailed:
	call	*STUB_DLERROR(%rbx)
	test	%rax, %rax
	jz	.Lcopied
	xor	%ecx, %ecx
.Lcopy:
	movzbl	(%rax, %rcx), %edx
	mov	%dl, STUB_MESSAGE(%rbx, %rcx)
	inc	%ecx
	cmp	$(STUB_PATH - STUB_MESSAGE - 1), %ecx
	jae	.Lcopied
	test	%dl, %dl
	jnz	.Lcopy
.Lcopied:
	mov	$STUB_LOAD_FAILED, %eax
	jmp	.Ldone
stub_code_end:

	.section .note.GNU-stack, "", @progbits
