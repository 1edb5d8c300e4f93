#!/usr/bin/env bash
# A real single-host Hadoop for testing flow, from its Maven artifacts: a NameNode, a DataNode, a ResourceManager
# and a NodeManager. Needs a JDK (17), Maven, and flow built (`npm run bundle`).
#
#   yarn.sh up     fetch if needed, start, return once a task has run
#   yarn.sh env    print the exports that clients need: eval "$(yarn.sh env)"
#   yarn.sh down   kill all applications and stop the daemons
#
# FLOW_CLUSTER_DIR    state goes in its yarn/, and the jars in its hadoop-VERSION/ (default /var/tmp/flow-clusters)
# FLOW_YARN_PORT      first of 13 loopback ports (default 18030)
# FLOW_YARN_VERSION   of Hadoop (default 3.4.2)
# FLOW_YARN_ACCOUNT   the account of the NodeManager, and so of the containers (default: the caller's)
# FLOW_YARN_CONF      extra yarn-site.xml settings, one key=value a line
#
# `up` leaves a running cluster alone if its settings match. Otherwise it starts a blank one. Either way it builds
# flow's master for the tests, so run it again after changing the Java sources.
set -euo pipefail

version=${FLOW_YARN_VERSION:-3.4.2}
home=${FLOW_CLUSTER_DIR:-/var/tmp/flow-clusters}/hadoop-$version
jars=$home/share/hadoop/common # where YARN's default classpath looks
dir=${FLOW_CLUSTER_DIR:-/var/tmp/flow-clusters}/yarn
port=${FLOW_YARN_PORT:-18030}
account=${FLOW_YARN_ACCOUNT:-}
here=$(realpath "$(dirname "$0")")
sources=$here/../../src/schedulers/yarn/master
manager=http://127.0.0.1:$port/ws/v1/cluster
name_node=http://127.0.0.1:$((port + 1))
daemons=(NodeManager ResourceManager DataNode NameNode)

die() { echo "yarn.sh: $*" >&2; exit 1; }

# The name check guards against a stale pid file whose pid has been reused.
alive() { [[ -s $dir/$1.pid ]] && grep -qsaF ".$1" "/proc/$(<"$dir/$1.pid")/cmdline"; }
stopped() { ! alive "$1"; }
ask() { curl -fsS --noproxy '*' --max-time 10 "$@"; }

# wait_for SECONDS COMMAND...
wait_for() {
  local deadline=$((SECONDS + $1))
  until "${@:2}" &>/dev/null; do
    ((SECONDS < deadline)) || return 1
    sleep 0.3
  done
}

# Not the shaded minicluster, whose REST API speaks a JSON that no release does.
fetch() {
  [[ -e $home/fetched ]] && return
  local name
  mkdir -p "$jars"
  {
    echo '<project><modelVersion>4.0.0</modelVersion>'
    echo '<groupId>flow</groupId><artifactId>cluster</artifactId><version>0</version><dependencies>'
    for name in hadoop-{common,hdfs,hdfs-client,yarn-client,yarn-server-{resourcemanager,nodemanager,timelineservice}}; do
      echo "<dependency><groupId>org.apache.hadoop</groupId><artifactId>$name</artifactId><version>$version</version></dependency>"
    done
    echo '</dependencies></project>'
  } >"$home/pom.xml"
  mvn -B -q -f "$home/pom.xml" dependency:copy-dependencies -DoutputDirectory="$jars" >"$home/mvn.log" 2>&1 ||
    die "Maven failed, see $home/mvn.log"
  touch "$home/fetched"
}

# With memory.enforced at its default, a NodeManager leaves memory to cgroups even where it has none.
settings() {
  cat <<CONF
core fs.defaultFS=hdfs://127.0.0.1:$((port + 2))
core hadoop.tmp.dir=$dir/data
core hadoop.security.group.mapping=org.apache.hadoop.security.NullGroupsMapping
hdfs dfs.replication=1
hdfs dfs.namenode.http-address=127.0.0.1:$((port + 1))
hdfs dfs.datanode.hostname=127.0.0.1
hdfs dfs.datanode.address=127.0.0.1:$((port + 3))
hdfs dfs.datanode.http.address=127.0.0.1:$((port + 4))
hdfs dfs.datanode.ipc.address=127.0.0.1:$((port + 5))
hdfs dfs.namenode.edits.noeditlogchannelflush=true
hdfs dfs.client.block.write.locateFollowingBlock.initial.delay.ms=20
hdfs dfs.client.block.write.locateFollowingBlock.retries=12
yarn yarn.resourcemanager.hostname=127.0.0.1
yarn yarn.resourcemanager.webapp.address=\${yarn.resourcemanager.hostname}:$port
yarn yarn.resourcemanager.address=127.0.0.1:$((port + 6))
yarn yarn.resourcemanager.scheduler.address=127.0.0.1:$((port + 7))
yarn yarn.resourcemanager.resource-tracker.address=127.0.0.1:$((port + 8))
yarn yarn.resourcemanager.admin.address=127.0.0.1:$((port + 9))
yarn yarn.resourcemanager.nodemanagers.heartbeat-interval-ms=250
yarn yarn.node-attribute.fs-store.root-dir=file://$dir/data/attributes
yarn yarn.nodemanager.hostname=127.0.0.1
yarn yarn.nodemanager.address=127.0.0.1:$((port + 10))
yarn yarn.nodemanager.localizer.address=127.0.0.1:$((port + 11))
yarn yarn.nodemanager.webapp.address=127.0.0.1:$((port + 12))
yarn yarn.nodemanager.local-dirs=$dir/node/local
yarn yarn.nodemanager.log-dirs=$dir/node/logs
yarn yarn.nodemanager.resource.memory-mb=65536
yarn yarn.nodemanager.resource.cpu-vcores=64
yarn yarn.nodemanager.resource.memory.enforced=false
yarn yarn.nodemanager.vmem-check-enabled=false
yarn yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage=100
yarn yarn.nodemanager.container-executor.exit-code-file.timeout-ms=100
yarn yarn.nodemanager.log-container-debug-info.enabled=false
yarn yarn.nodemanager.env-whitelist=JAVA_HOME,HADOOP_CONF_DIR,HADOOP_COMMON_HOME,PATH
yarn yarn.scheduler.minimum-allocation-mb=32
yarn yarn.scheduler.maximum-allocation-mb=32768
yarn yarn.scheduler.maximum-allocation-vcores=32
yarn yarn.application.classpath=$jars/*,\$HADOOP_CONF_DIR
resource-types yarn.resource-types=yarn.io/gpu
node-resources yarn.nodemanager.resource-type.yarn.io/gpu=4
capacity-scheduler yarn.scheduler.capacity.resource-calculator=org.apache.hadoop.yarn.util.resource.DominantResourceCalculator
capacity-scheduler yarn.scheduler.capacity.maximum-am-resource-percent=0.5
capacity-scheduler yarn.scheduler.capacity.per-node-heartbeat.maximum-offswitch-assignments=100
capacity-scheduler yarn.scheduler.capacity.root.queues=default,small
capacity-scheduler yarn.scheduler.capacity.root.default.capacity=90
capacity-scheduler yarn.scheduler.capacity.root.default.user-limit-factor=2
capacity-scheduler yarn.scheduler.capacity.root.small.capacity=10
capacity-scheduler yarn.scheduler.capacity.root.small.maximum-allocation-mb=2048
CONF
  [[ -z ${FLOW_YARN_CONF:-} ]] || echo "yarn ${FLOW_YARN_CONF//$'\n'/$'\n'yarn }"
  echo "# $version $account"
}

configure() {
  local file name
  settings >"$dir/settings"
  for file in core-site hdfs-site yarn-site capacity-scheduler resource-types node-resources; do
    name=${file%-site}
    {
      echo '<configuration>'
      sed -n "s|^$name \([^=]*\)=\(.*\)|  <property><name>\1</name><value>\2</value></property>|p" "$dir/settings"
      echo '</configuration>'
    } >"$dir/conf/$file.xml"
  done
  cat >"$dir/conf/log4j.properties" <<'CONF'
hadoop.root.logger=INFO,console
log4j.rootLogger=${hadoop.root.logger}
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.Target=System.err
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d{ISO8601} %p %c{1}: %m%n
CONF
}

# Small heaps and the quick compiler only: the daemons share two cores with the tests.
java=(java -Xmx384m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData -Djava.net.preferIPv4Stack=true
  -Djdk.lang.Process.launchMechanism=vfork # the NodeManager runs a dozen commands for each container
  --add-opens=java.base/java.{lang,lang.reflect,io,net,util,util.concurrent}"=ALL-UNNAMED"
  -cp "$jars/*:$dir/extra:$dir/conf")

# start CLASS [COMMAND THAT RUNS JAVA...]
# Linux shares cores out by session, and each container is one. Where it may, a daemon takes a larger share.
start() {
  # shellcheck disable=SC2016
  setsid -f bash -c 'echo $$ >"$0"; echo -15 >/proc/self/autogroup; exec "$@"' "$dir/${1##*.}.pid" "${@:2}" \
    env -i PATH="$JAVA_HOME/bin:/usr/local/bin:/usr/bin:/bin" JAVA_HOME="$JAVA_HOME" \
    HADOOP_CONF_DIR="$dir/conf" HADOOP_COMMON_HOME="$home" \
    "${java[@]}" "org.apache.hadoop.$1" &>"$dir/${1##*.}.log" </dev/null
}

all_alive() {
  local d
  for d in "${daemons[@]}"; do alive "$d" || return 1; done
}
healthy() { all_alive && settings | cmp -s - "$dir/settings"; }
node_ready() { ask "$manager/metrics" | grep -q '"activeNodes": *1'; }
hdfs_ready() { ask "$name_node/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState" | grep -q '"NumLiveDataNodes" *: *1'; }
settled() { ! all_alive || { hdfs_ready && node_ready; }; }
no_container() { ask "$manager/metrics" | grep -q '"containersAllocated": *0'; }

# An unsecured ResourceManager runs commands for anyone who can reach it.
check_loopback() {
  local d addresses
  for d in "${daemons[@]}"; do
    addresses=$(ss -Hltnp | awk -v owner="pid=$(<"$dir/$d.pid")," 'index($0, owner) { print $4 }')
    if [[ -z $addresses ]] || grep -qv '^127\.0\.0\.1:' <<<"$addresses"; then
      down
      die "$d must listen on 127.0.0.1 only, but listens on: ${addresses:-nothing that ss shows}"
    fi
  done
}

# A master that is built already saves each application of the tests two seconds of compiling.
build_master() {
  rm -rf "$dir/classes"
  javac -nowarn -proc:none --release 8 -cp "$jars/*" -d "$dir/classes" "$sources"/*.java
  jar -cf "$dir/flow-master.jar" -C "$dir/classes" .
}

# Runs one task. An archive of the classes that its master loaded halves the cost of starting the later ones.
rehearse() {
  [[ -e $dir/flow-master.jar.jsa ]] && return
  local work=$dir/rehearsal
  install -d -m 777 "$work"
  echo 'jobs: { a: { run: "true" } }' >"$work/pipeline.yaml"
  echo "yarn: { jar: $dir/flow-master.jar, java-options: ['-XX:DumpLoadedClassList=$work/classes'] }" >"$work/site.yaml"
  (umask 0 && HADOOP_CONF_DIR=$dir/conf timeout 180 node "$here/../../dist/flow.js" submit "$work/pipeline.yaml" \
    --scheduler yarn --site "$work/site.yaml" --wait) &>"$work/log" || die "no task ran, see $work/log"
  wait_for 60 no_container
  java -Xshare:dump -XX:+UseSerialGC -XX:SharedClassListFile="$work/classes" \
    -XX:SharedArchiveFile="$dir/flow-master.jar.jsa" -cp "$jars/*" &>>"$work/log" || die "see $work/log"
}

up() {
  if healthy; then
    build_master
    rehearse
    return
  fi
  command -v ss >/dev/null || die "needs ss (iproute2) to check what the daemons listen on"
  JAVA_HOME=$(dirname "$(dirname "$(readlink -f "$(command -v javac)")")")
  umask 022
  fetch
  down
  rm -rf "$dir"
  # HDFS's web pages are in no Maven artifact, and its servers want the folders.
  mkdir -p "$dir"/{conf,node,extra/webapps/{hdfs,datanode,static}}
  cd "$dir"
  configure
  # Only the daemons have extra/ on their classpath.
  javac -nowarn -proc:none -cp "$jars/*" -d extra "$here/QuickLocalFs.java"
  sed '$i <property><name>fs.AbstractFileSystem.file.impl</name><value>QuickLocalFs</value></property>' \
    conf/core-site.xml >extra/core-site.xml
  # Root's containers lose the right to ignore permissions, so that a test can make a folder they cannot write.
  local as=()
  if [[ $account ]]; then
    chown "$account" node
    as=(setpriv --reuid "$account" --regid "$(id -g "$account")" --init-groups)
  elif ((EUID == 0)); then
    as=(setpriv --bounding-set "-dac_override,-dac_read_search")
  fi
  start yarn.server.resourcemanager.ResourceManager
  "${java[@]}" org.apache.hadoop.hdfs.server.namenode.NameNode -format &>format.log || die "see $dir/format.log"
  start hdfs.server.namenode.NameNode
  start hdfs.server.datanode.DataNode
  start yarn.server.nodemanager.NodeManager "${as[@]}"
  build_master
  if ! wait_for 10 all_alive || ! wait_for 180 settled || ! all_alive; then
    down
    die "the cluster did not start, see $dir/*.log"
  fi
  check_loopback
  rehearse
}

down() {
  local d id
  if alive ResourceManager && alive NodeManager; then # containers would outlive the NodeManager
    for id in $(ask "$manager/apps?states=ACCEPTED,RUNNING" | grep -o 'application_[0-9_]*' | sort -u); do
      ask -o /dev/null -X PUT -H 'Content-Type: application/json' -d '{"state":"KILLED"}' \
        "$manager/apps/$id/state?user.name=$(id -un)" || true
    done
    wait_for 10 no_container || true
  fi
  for d in "${daemons[@]}"; do
    if alive "$d"; then kill "$(<"$dir/$d.pid")"; fi
  done
  for d in "${daemons[@]}"; do
    wait_for 10 stopped "$d" || kill -KILL "$(<"$dir/$d.pid")"
  done
}

case ${1:-} in
  up | down) "$1" ;;
  env) printf 'export HADOOP_CONF_DIR=%q FLOW_TEST_YARN_JAR=%q\n' "$dir/conf" "$dir/flow-master.jar" ;;
  *) die "usage: yarn.sh up|env|down" ;;
esac
