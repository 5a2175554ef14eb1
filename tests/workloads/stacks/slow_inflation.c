/* Preloaded, it lets a compressed section take as long as a test wants: from `held` to `go`. */
#include <dlfcn.h>
#include <fcntl.h>
#include <libelf.h>
#include <unistd.h>

int elf_compress(Elf_Scn *scn, int type, unsigned flags)
{
	close(creat("held", 0600));
	for (int tries = 0; tries < 6000 && access("go", F_OK) != 0; tries++)
		usleep(10000);
	__typeof__(elf_compress) *real = dlsym(RTLD_NEXT, "elf_compress");
	return real(scn, type, flags);
}
