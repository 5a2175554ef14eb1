/*
 * The probe sits on a one-byte nop because every kernel emulates that. Most other instructions,
 * endbr64 among them, are single-stepped at four times the cost.
 */
	.text
	.globl gpusample_probe_site
	.hidden gpusample_probe_site
	.type gpusample_probe_site, @function
gpusample_probe_site:
	.cfi_startproc
	nop
	ret
	.cfi_endproc
	.size gpusample_probe_site, . - gpusample_probe_site

	.section .note.GNU-stack, "", @progbits
