#include "sampler/code/code_image.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

enum {
	LARGEST_PART = 256 << 20,
	MOST_SEGMENTS = 64,
	/* 4 bytes, signed, from the place of the number itself: what every linker writes. */
	RELATIVE_POINTER = 0x1b,
};

struct image {
	int memory, file;
	uint64_t bias;
	size_t segment_count;
	Elf64_Phdr segments[MOST_SEGMENTS];
};

static bool read_memory(const struct image *image, void *ret, uint64_t address, size_t size)
{
	return pread(image->memory, ret, size, (off_t)address) == (ssize_t)size;
}

static bool copy_part(const struct image *image, uint64_t address, uint64_t offset, uint64_t size)
{
	AUTO_FREE void *bytes = size <= LARGEST_PART ? malloc(size + 1) : NULL;
	return bytes && read_memory(image, bytes, address, size) &&
	       pwrite(image->file, bytes, size, (off_t)offset) == (ssize_t)size;
}

/* No header tells the size of .eh_frame, but little follows it in its segment. */
static bool copy_unwind_tables(const struct image *image, const Elf64_Phdr *index)
{
	struct {
		uint8_t version, pointer_encoding, other_encodings[2];
		int32_t pointer;
	} header;
	if (!read_memory(image, &header, image->bias + index->p_vaddr, sizeof(header)) ||
	    header.pointer_encoding != RELATIVE_POINTER)
		return false;
	uint64_t start = index->p_vaddr + (uint64_t)MIN(header.pointer + INT64_C(4), 0);
	for (const Elf64_Phdr *load = image->segments;
	     load < image->segments + image->segment_count; load++) {
		uint64_t within = start - load->p_vaddr;
		if (load->p_type == PT_LOAD && within < load->p_filesz)
			return copy_part(image, image->bias + start, load->p_offset + within,
					 load->p_filesz - within);
	}
	return false;
}

static bool copy_headers(struct image *image, uint64_t start)
{
	Elf64_Ehdr header;
	if (!read_memory(image, &header, start, sizeof(header)) || header.e_phnum > MOST_SEGMENTS)
		return false;
	image->segment_count = header.e_phnum;
	size_t size = header.e_phnum * sizeof(Elf64_Phdr);
	header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
	if (!read_memory(image, image->segments, start + header.e_phoff, size))
		return false;
	for (size_t i = image->segment_count; i--;) {
		if (image->segments[i].p_type == PT_LOAD)
			image->bias =
				start - (image->segments[i].p_vaddr - image->segments[i].p_offset);
	}
	return copy_part(image, start + header.e_phoff, header.e_phoff, size) &&
	       pwrite(image->file, &header, sizeof(header), 0) == sizeof(header);
}

int code_image_open(const struct process *process, const struct mapping *mapping)
{
	const struct mapping *first = mapping;
	while (first > process->mappings.items && (first->offset || first->inode != mapping->inode))
		first--;
	AUTO_CLOSE int memory = openat(process->folder_fd, "mem", O_RDONLY | O_CLOEXEC);
	AUTO_CLOSE int file = memfd_create("gpusample-image", MFD_CLOEXEC);
	struct image image = { .memory = memory, .file = file };
	/* The vDSO is mapped whole, with its symbols. */
	if (!mapping->inode)
		return copy_part(&image, mapping->start, 0, mapping->end - mapping->start)
			       ? take_descriptor(&file)
			       : -1;
	if (first->inode != mapping->inode || !copy_headers(&image, first->start))
		return -1;
	for (const Elf64_Phdr *part = image.segments; part < image.segments + image.segment_count;
	     part++) {
		if ((part->p_type == PT_NOTE && !copy_part(&image, image.bias + part->p_vaddr,
							   part->p_offset, part->p_filesz)) ||
		    (part->p_type == PT_GNU_EH_FRAME && !copy_unwind_tables(&image, part)))
			return -1;
	}
	return take_descriptor(&file);
}
