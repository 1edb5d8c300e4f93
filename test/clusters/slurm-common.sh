# shellcheck shell=bash disable=SC2154
# What slurm.sh and slurm-nodes.sh share. They set `dir`, `port`, `dbd_port`, `accounting` and
# `packages`.

die() { echo "${0##*/}: $*" >&2; exit 1; }

# alive DAEMON[.NODE]. The name check guards against a stale pid file whose pid has been reused.
alive() {
  local stat
  [[ -s $dir/$1.pid ]] && stat=$(cat "/proc/$(<"$dir/$1.pid")/stat" 2>/dev/null) &&
    [[ $stat == *"(${1%.*}) "[!Z]* ]]
}
stopped() { ! alive "$1"; }
no_job_running() { [[ -z $(squeue -h -t RUNNING,COMPLETING) ]]; }

# wait_for SECONDS COMMAND...
wait_for() {
  local deadline=$((SECONDS + $1))
  until "${@:2}" &>/dev/null; do
    ((SECONDS < deadline)) || return 1
    sleep 0.1
  done
}

install_packages() {
  local missing=() p
  for p in "${packages[@]}"; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$p" 2>/dev/null) == installed ]] || missing+=("$p")
  done
  ((${#missing[@]})) || return 0
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=900)
  "${apt[@]}" update || true # the index lock has no timeout; the old index may do
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# The lines of slurm.conf that do not depend on the nodes.
controller_conf() {
  cat <<CONF
ClusterName=flow
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=$port
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$dir/munge.sock
StateSaveLocation=$dir/state
SlurmctldPidFile=$dir/slurmctld.pid
SlurmctldLogFile=$dir/slurmctld.log
MailProg=/bin/true
# No cgroups are needed, because memory is polled once a second.
ProctrackType=proctrack/linuxproc
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=task=1
JobAcctGatherParams=OverMemoryKill
SelectType=select/cons_tres
DefMemPerCPU=1024
SchedulerParameters=sched_interval=1,batch_sched_delay=0,sched_min_interval=100000,bf_interval=2
KillWait=5
ReturnToService=2
SlurmdParameters=config_overrides
GresTypes=gpu
CONF
  [[ $accounting == 0 ]] || cat <<CONF
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePort=$dbd_port
AccountingStoragePass=$dir/munge.sock
CONF
}

# Each node has four GPUs with no device behind them.
make_gpus() {
  local i
  for i in 0 1 2 3; do ln -s /dev/null "$dir/gpu$i"; done
  echo "Name=gpu File=$dir/gpu[0-3]" >"$dir/gres.conf"
}

start_munge() {
  mungekey --create --keyfile="$dir/munge.key"
  munged --force --key-file="$dir/munge.key" --socket="$dir/munge.sock" \
    --pid-file="$dir/munged.pid" --log-file="$dir/munged.log" --seed-file="$dir/munge.seed"
}

# start_accounting LINE, where LINE is added to slurmdbd.conf.
start_accounting() {
  local db=(--no-defaults --user=root --datadir="$dir/db" --innodb-log-file-size=16M
    --innodb-flush-log-at-trx-commit=0)
  mariadb-install-db "${db[@]}" --skip-test-db &>"$dir/mariadbd.log"
  setsid -f mariadbd "${db[@]}" --skip-networking --socket="$dir/db.sock" \
    --pid-file="$dir/mariadbd.pid" &>>"$dir/mariadbd.log" </dev/null
  wait_for 60 mariadb --no-defaults -S "$dir/db.sock" -e 'select 1' || die "see $dir/mariadbd.log"
  install -m 600 /dev/stdin "$dir/slurmdbd.conf" <<CONF
DbdHost=localhost
DbdPort=$dbd_port
CommunicationParameters=NoInAddrAny
SlurmUser=root
AuthInfo=socket=$dir/munge.sock
PidFile=$dir/slurmdbd.pid
LogFile=$dir/slurmdbd.log
StorageType=accounting_storage/mysql
StorageHost=localhost
StorageUser=root
$1
CONF
  MYSQL_UNIX_PORT=$dir/db.sock slurmdbd
  wait_for 60 sacctmgr -i add cluster flow || die "see $dir/slurmdbd.log"
}

cancel_all_jobs() {
  squeue -h -o %F | sort -u | xargs -r scancel --quiet || true
  wait_for 20 no_job_running || true
}

# stop_daemons DAEMON...
stop_daemons() {
  local name
  for name; do
    alive "$name" || continue
    kill "$(<"$dir/$name.pid")"
    wait_for 20 stopped "$name" || kill -KILL "$(<"$dir/$name.pid")"
  done
}
