# What the kubelet and containerd ask of runc for the container $name, from a list of Kubernetes
# objects. $node is where the node's own directories are, $claims where the claimed volumes are,
# $image is the root, and $seccomp holds the default profile.

# So that a manifest cannot ask for something that is passed over here.
def only($known):
    (keys - $known) as $other | if $other == [] then . else error("not modelled: \($other)") end;

def bytes: capture("^(?<count>[0-9]+)(?<unit>Mi|Gi)$") | (.count | tonumber) * {Mi: 1048576, Gi: 1073741824}[.unit];

def on_node: if startswith("/sys/") then . else $node + . end;

def source($all):
    def named($kind; $wanted): $all[] | select(.kind == $kind and .metadata.name == $wanted);
    if .hostPath then .hostPath.path | on_node
    elif .configMap then "\($node)/maps/\(named("ConfigMap"; .configMap.name).metadata.name)"
    else named("PersistentVolumeClaim"; .persistentVolumeClaim.claimName)
        | named("PersistentVolume"; .spec.volumeName).spec.hostPath.path | on_node
    end;

def profile($capabilities): $seccomp[0] | {
    defaultAction, defaultErrnoRet,
    syscalls: [.syscalls[]
        | select((.includes.caps // []) - $capabilities == [])
        | select((.excludes.caps // []) | . - $capabilities == .)
        | select(.includes.arches // ["amd64"] | index("amd64"))
        | {names, action, args, errnoRet}]};

. as $all
| .[] | select(.spec.template) | .metadata.name as $owner | .spec.volumeClaimTemplates as $templates
| .spec.template.spec
| only(["nodeSelector", "hostPID", "automountServiceAccountToken", "securityContext", "initContainers",
        "containers", "volumes"]) as $pod
| ($pod.initContainers[]?, $pod.containers[]) | select(.name == $name)
| only(["name", "image", "command", "args", "env", "ports", "securityContext", "resources", "startupProbe",
        "livenessProbe", "volumeMounts"])
| ($pod.securityContext + .securityContext
    | only(["runAsUser", "runAsGroup", "runAsNonRoot", "fsGroup", "fsGroupChangePolicy", "seccompProfile",
            "appArmorProfile", "allowPrivilegeEscalation", "readOnlyRootFilesystem", "capabilities"])) as $context
| ($context.capabilities
    | if .drop == ["ALL"] then [.add[]? | "CAP_" + .] else error("not modelled: default capabilities") end) as $capabilities
| [.volumeMounts[] | .name as $volume | {
    destination: .mountPath, type: "bind", options: ["rbind", "rprivate", if .readOnly then "ro" else "rw" end],
    source: (($pod.volumes[] | select(.name == $volume) | source($all))
        // ($templates[] | select(.metadata.name == $volume) | "\($claims)/\($volume)"))}] as $volumes
| {
    ociVersion: "1.0.2",
    root: {path: $image, readonly: ($context.readOnlyRootFilesystem // false)},
    process: {
        cwd: "/",
        args: (.command + .args),
        env: ["PATH=\($path)", (.env[]? | select(.value) | "\(.name)=\(.value | sub("\\$\\(POD_NAME\\)"; "\($owner)-0"))")],
        user: {uid: $context.runAsUser, gid: $context.runAsGroup},
        noNewPrivileges: ($context.allowPrivilegeEscalation == false),
        capabilities: {bounding: $capabilities, effective: $capabilities, permitted: $capabilities}},
    mounts: ([
        {destination: "/proc", type: "proc", options: ["nosuid", "noexec", "nodev"]},
        {destination: "/dev", type: "tmpfs", options: ["nosuid", "mode=755"]},
        {destination: "/dev/shm", type: "tmpfs", options: ["nosuid", "noexec", "nodev", "mode=1777", "size=64m"]},
        {destination: "/sys", type: "sysfs", options: ["nosuid", "noexec", "nodev", "ro"]},
        {destination: "/sys/fs/cgroup", type: "cgroup", options: ["nosuid", "noexec", "nodev", "ro"]}
        | select(.destination | IN($volumes[].destination) | not) | .source = .type] + $volumes),
    linux: {
        namespaces: [{type: ("mount", "network", "ipc", "uts", "cgroup", if $pod.hostPID then empty else "pid" end)}],
        cgroupsPath: "/kubepods/burstable/pod-\($owner)/\($name)",
        resources: {memory: {limit: ((.resources.limits.memory | values | bytes) // null)}},
        seccomp: (if $context.seccompProfile.type == "RuntimeDefault" then profile($capabilities) else null end),
        maskedPaths: ["/proc/acpi", "/proc/kcore", "/proc/keys", "/proc/latency_stats", "/proc/timer_list",
                      "/proc/timer_stats", "/proc/sched_debug", "/proc/scsi", "/sys/firmware"],
        readonlyPaths: ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"]}}
