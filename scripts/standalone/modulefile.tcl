#%Module1.0
# Puts flow on the PATH. This file works with Environment Modules and with Lmod. It finds flow by
# its own place, so a site's module tree should hold a symbolic link to it, and not a copy.

module-whatis "Submits a YAML pipeline to a batch cluster"
conflict flow

proc ModulesHelp {} {
    puts stderr "flow submits a YAML pipeline to a batch cluster. See \"flow --help\" or \"man flow\"."
}

# Tcl resolves symbolic links in all but the last part of a path, so one more part is added.
set root [file normalize $ModulesCurrentModulefile/x]
for {set level 0} {$level < 5} {incr level} {
    set root [file dirname $root]
}

prepend-path PATH $root/bin

# While MANPATH is unset, man finds the page through PATH. Setting it would hide the system's pages.
if {[info exists env(MANPATH)]} {
    prepend-path MANPATH $root/share/man
}
