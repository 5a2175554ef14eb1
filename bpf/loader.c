#include "bpf/loader.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/gvisor.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"
#define LOAD "load the eBPF program"
/* PROC_USER_INIT_INO in the kernel's include/linux/proc_ns.h. */
#define FIRST_USER_NAMESPACE 0xEFFFFFFD
#define OLD_KERNELS "before Linux 6.10 CAP_SYS_ADMIN too"

/* libbpf's callback takes no argument of ours. */
static __thread FILE *messages;

static int keep_message(enum libbpf_print_level level, const char *format, va_list arguments)
{
	return messages && level == LIBBPF_WARN ? vfprintf(messages, format, arguments) : 0;
}

void loader_silence_libbpf(void)
{
	libbpf_set_print(keep_message);
}

static bool has_capability(int capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	(void)syscall(SYS_capget, &header, sets);
	return sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

static bool is_in_user_namespace(void)
{
	struct stat status;
	return stat("/proc/self/ns/user", &status) == 0 && status.st_ino != FIRST_USER_NAMESPACE;
}

static bool is_locked_down(void)
{
	char modes[64] = "";
	AUTO_CLOSE int fd = open("/sys/kernel/security/lockdown", O_RDONLY | O_CLOEXEC);
	return fd >= 0 && read(fd, modes, sizeof(modes) - 1) > 0 &&
	       strstr(modes, "[confidentiality]");
}

const char *loader_advice_on_rights(void)
{
	if (is_in_user_namespace())
		return "Rights within a user namespace, such as a rootless container's, do not count for this. Record from the host, with CAP_BPF and CAP_PERFMON.";
	if (has_capability(CAP_SYS_ADMIN))
		return "gpusample has the capabilities, so a seccomp filter or a security module such as SELinux forbids it. Have bpf and perf_event_open allowed there.";
	if (geteuid() == 0)
		return "Root lacks capabilities here. Give its container or service CAP_BPF and CAP_PERFMON (docker run --cap-add), and " OLD_KERNELS
		       ".";
	return "Run gpusample as root, or with CAP_BPF and CAP_PERFMON, and " OLD_KERNELS ".";
}

static const char *advice_on(int code)
{
	if (code == ENOMEM)
		return "Free some memory, or raise the limit of gpusample's cgroup.";
	if (code == EMFILE)
		return "Raise the limit on open files, with ulimit -n.";
	if (runs_under_gvisor())
		return "gVisor has no eBPF. " GVISOR_REMEDY;
	if (is_locked_down())
		return "The kernel's lockdown keeps eBPF from reading memory. Boot without lockdown=confidentiality.";
	if (access("/sys/kernel", F_OK) != 0)
		return "It needs /sys, which is not mounted here.";
	if (access(KERNEL_BTF, F_OK) != 0)
		return "It needs a kernel with BTF, and there is no " KERNEL_BTF ".";
	if (code == EPERM || code == EACCES)
		return loader_advice_on_rights();
	if (code)
		return "It needs Linux 5.15 or later, with eBPF and uprobes.";
	return "From Linux 5.15 on, this is a fault in gpusample. Please report it with the verifier's log, which GPUSAMPLE_LOG=debug gpusample record --no-agent -- true leaves in gpusample.data.log.";
}

struct error *loader_explain(int code, const char *action)
{
	return error_advise(error_os(code, "cannot %s", action), "%s", advice_on(code));
}

/* The line before the verifier's closing statistics, or NULL. This cuts the text behind it. */
static const char *find_verdict(char *text)
{
	char *end = text ? strstr(text, "\nprocessed ") : NULL;
	if (!end)
		return NULL;
	*end = '\0';
	const char *start = strrchr(text, '\n');
	return start && !strstr(start, "BEGIN PROG LOAD LOG") ? start + 1 : NULL;
}

struct error *loader_load(struct bpf_object_skeleton *skeleton, FILE *log)
{
	AUTO_FREE char *text = NULL;
	size_t size;
	TRY_ALLOC(messages = open_memstream(&text, &size));
	int code = -bpf_object__load_skeleton(skeleton);
	fclose(TAKE(messages));
	if (!code)
		return NULL;
	if (log && text)
		fputs(text, log);
	/* The verifier refuses with EACCES, which would otherwise read as a want of rights. */
	const char *verdict = code == EPERM || code == ENOMEM ? NULL : find_verdict(text);
	if (!verdict)
		return loader_explain(code, LOAD);
	return error_advise(
		error_new("cannot " LOAD ": the kernel's verifier rejects it: %.200s", verdict),
		"%s", advice_on(0));
}
