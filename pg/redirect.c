/*
 * The checkpointer has no hook, but it reaches the C library through the executable's global
 * offset table. Rewriting a slot there changes this process's private copy of one page.
 */
#include "postgres.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include "module.h"

#if defined(__x86_64__)
#define IS_IMPORT(type) ((type) == R_X86_64_JUMP_SLOT || (type) == R_X86_64_GLOB_DAT)
#elif defined(__aarch64__)
#define IS_IMPORT(type) ((type) == R_AARCH64_JUMP_SLOT || (type) == R_AARCH64_GLOB_DAT)
#else
#error "ckptd knows the relocations of x86-64 and arm64 only"
#endif

struct executable {
    uintptr_t base;
    uintptr_t relro_start, relro_end; /* the pages that the loader made read-only */
    const Elf64_Sym *symbols;
    const char *names;
    const Elf64_Rela *tables[2]; /* calls through the PLT, and the rest */
    size_t table_bytes[2];
};

static void read_dynamic_section(struct executable *exe, const Elf64_Dyn *entry)
{
    for (; entry->d_tag != DT_NULL; entry++) {
        /* glibc has already added the base to these addresses; other loaders have not. */
        uintptr_t value = entry->d_un.d_ptr;
        const void *address = (const void *)(value < exe->base ? value + exe->base : value);

        if (entry->d_tag == DT_SYMTAB)
            exe->symbols = address;
        else if (entry->d_tag == DT_STRTAB)
            exe->names = address;
        else if (entry->d_tag == DT_JMPREL || entry->d_tag == DT_RELA)
            exe->tables[entry->d_tag == DT_RELA] = address;
        else if (entry->d_tag == DT_PLTRELSZ || entry->d_tag == DT_RELASZ)
            exe->table_bytes[entry->d_tag == DT_RELASZ] = value;
    }
}

static int read_executable(struct dl_phdr_info *object, size_t size, void *out)
{
    struct executable *exe = out;
    uintptr_t page_mask = ~((uintptr_t)getpagesize() - 1);

    exe->base = object->dlpi_addr;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &object->dlpi_phdr[i];
        uintptr_t start = exe->base + segment->p_vaddr;

        if (segment->p_type == PT_DYNAMIC) {
            read_dynamic_section(exe, (const Elf64_Dyn *)start);
        } else if (segment->p_type == PT_GNU_RELRO) {
            exe->relro_start = start & page_mask;
            exe->relro_end = (start + segment->p_memsz) & page_mask;
        }
    }
    return 1; /* the first object is the executable */
}

/* Counts the symbol's slots and, if `rewrite`, points them at the target. */
static size_t visit_slots(const struct executable *exe, const struct redirection *to, bool rewrite)
{
    size_t found = 0;

    for (size_t table = 0; table < lengthof(exe->tables); table++)
        for (size_t i = 0; i < exe->table_bytes[table] / sizeof(Elf64_Rela); i++) {
            const Elf64_Rela *slot = &exe->tables[table][i];
            const char *name = exe->names + exe->symbols[ELF64_R_SYM(slot->r_info)].st_name;

            if (!IS_IMPORT(ELF64_R_TYPE(slot->r_info)) || strcmp(name, to->symbol) != 0)
                continue;
            if (rewrite)
                *(void **)(exe->base + slot->r_offset) = to->target;
            found++;
        }
    return found;
}

static bool protect_relro(const struct executable *exe, int protection)
{
    return mprotect((void *)exe->relro_start, exe->relro_end - exe->relro_start, protection) == 0;
}

bool redirect_imports(const struct redirection *redirections, size_t count)
{
    struct executable exe = {0};

    dl_iterate_phdr(read_executable, &exe);
    if (!exe.symbols || !exe.names)
        return false;
    for (size_t i = 0; i < count; i++)
        if (visit_slots(&exe, &redirections[i], false) == 0)
            return false;

    if (!protect_relro(&exe, PROT_READ | PROT_WRITE))
        return false;
    for (size_t i = 0; i < count; i++)
        visit_slots(&exe, &redirections[i], true);
    protect_relro(&exe, PROT_READ);
    return true;
}
