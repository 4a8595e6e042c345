# shellcheck shell=sh disable=SC2154,SC2086,SC2016,SC2119,SC2120  # The client sets np_name and the like, to plain words.
# The node's half of a job. The client sends these functions, and then a call on each line; mod.rs has the picture.
#
# A job is a folder. Each of its streams (i, o, e) is a ring of files, and a file with the number of the next piece.
# Numbers begin at np_zero so that they keep their width, and are written over the old with `1<>`: a reader then never
# sees one that is too high. Whatever happens once is an empty file. Descriptor 8 is the pipe that wakes the sender.
# Every name begins with np_, so that none is one of the command's own variables.

np_self() { read -r np_pid np_value </proc/self/stat; }

# Whether a process is one of this job's, and not a zombie or a stranger that was given its number.
# shellcheck disable=SC3013  # BusyBox, dash and bash all have it.
np_is_ours() { [ "/proc/$1/fd/8" -ef wake ]; }

np_flag() {
  true >"$np_dir/$1"
  echo >&8
}

np_count_oom_kills() {
  np_kills=
  for np_file in $np_oom_counters; do
    [ -r $np_file ] || continue
    while read -r np_key np_value; do [ "$np_key" != oom_kill ] || np_kills=$np_value; done <$np_file
  done
}

# Keeps what the command writes to stream $1, and stops reading while the client lacks a whole ring of it.
np_pump() {
  trap '' HUP INT TERM
  exec >/dev/null 2>&1 7<>$1.acks <$1.pipe
  np_next=$np_zero np_acked=$np_zero
  while [ -e ready ]; do
    if [ $((np_next - np_acked)) -ge $np_slots ]; then
      read -r np_ack <&7
      [ $np_ack -le $np_acked ] || np_acked=$np_ack
      continue
    fi
    np_slot=$1.$((np_next % np_slots))
    dd $np_reads count=1 >$np_slot || exit
    [ -e ready ] || break
    [ -s $np_slot ] || { np_flag $1.end; exit; }
    [ ! -s $np_slot.z ] || true >$np_slot.z
    [ ! -e squeeze ] || gzip -1 <$np_slot >$np_slot.z || true >$np_slot.z
    np_next=$((np_next + 1))
    echo $np_next 1<>$1
    echo >&8
  done
  # The job is over, and something that it left in the background still has the pipe.
  exec cat 8>&-
}

# Writes the pieces of stdin in order.
np_feed() {
  trap '' HUP INT TERM PIPE
  cd "$np_dir" || exit
  np_self
  echo $np_pid 1<>i.pid
  exec 7<>i.news
  np_next=$np_zero np_have=$np_zero np_is_last=
  while [ -e i ]; do
    if [ $np_next -lt $np_have ]; then
      np_slot=i.$((np_next % np_inputs))
      if [ -s $np_slot.z ]; then gzip -d <$np_slot.z; else cat $np_slot; fi || {
        # Only a command that has closed its stdin may miss the rest.
        if echo; then np_flag lost; else np_flag i.end; fi
        exit
      }
      np_next=$((np_next + 1))
      echo $np_next 1<>fed
      echo >&8
    elif [ "$np_is_last" ]; then
      np_flag i.end
      exit
    else
      read -r np_have np_is_last <&7
    fi
  done
}

# Most shells drop the variables whose names they could not use, such as a.b. This prints those as quoted words.
np_odd_variables() {
  tr '\n\0' '\1\n' </proc/$np_pid/environ |
    sed -n "/^[A-Za-z_][A-Za-z0-9_]*=/d; /^-/d; s/'/'\\\\''/g; s/.*=.*/'&'/p" | tr '\n\1' ' \n'
}

# A command in the background could not trap SIGINT. So this stays in the foreground, and kills the shell that waits.
np_supervise() {
  trap : HUP INT TERM
  np_self
  echo $np_pid 1<>"$np_dir/exited.pid"
  kill -9 $np_parent
  np_count_oom_kills
  np_kills_before=$np_kills
  (
    [ -z "$np_is_users" ] || eval "set -- $(LC_ALL=C np_odd_variables)"
    exec >"$np_dir/o.pipe" 2>"$np_dir/e.pipe" 8>&-
    np_command "$@"
  )
  echo $? 1<>"$np_dir/code"
  np_count_oom_kills
  [ "$np_kills" = "$np_kills_before" ] || np_flag oom
  np_flag exited
}

# Writes every small file now, so that a full disk shows before the command starts.
np_prepare() {
  for np_file in i fed o e; do echo $np_zero >"$np_dir/$np_file" || return; done
  for np_file in code i.pid o.pid e.pid exited.pid; do echo >"$np_dir/$np_file" || return; done
  mkfifo "$np_dir/wake" "$np_dir/i.news" "$np_dir/o.pipe" "$np_dir/o.acks" "$np_dir/e.pipe" "$np_dir/e.acks"
}

np_launch() {
  exec 8<>"$np_dir/wake"
  (
    exec </dev/null >/dev/null 2>&1
    np_self
    np_parent=$np_pid
    np_feed | np_supervise
    :
  )
  cd "$np_dir" || exit 3
  true >ready
  for np_stream in o e; do
    np_pump $np_stream &
    echo $! 1<>$np_stream.pid
  done
}

# Starts the job, unless another session has. Only one can make its folder.
np_start() {
  for np_tool in cat dd mkdir mkfifo rm sleep stat; do
    command -v $np_tool >/dev/null || np_quit "unable it has no $np_tool"
  done
  dd iflag=fullblock count=0 </dev/null 2>/dev/null || np_quit "unable its dd is too old"
  np_self || np_quit "unable it has no /proc"
  # /dev/shm has room for about six jobs. More go there only if there is nowhere else.
  np_roomy=
  for np_base in $np_bases; do
    set -- $np_base/.nodepool-job-*/ready
    [ $# -ge 6 ] || np_roomy="$np_roomy $np_base"
  done
  for np_base in $np_roomy $np_bases; do
    np_dir=$np_base/$np_name
    if mkdir -m 700 "$np_dir" 2>/dev/null; then
      # Two sessions could choose differently. Then one at most sees no folder but its own.
      for np_other in $np_bases; do
        if [ $np_other != $np_base ] && [ -d $np_other/$np_name ]; then rm -rf "$np_dir"; np_find; return; fi
      done
      if np_prepare; then np_launch; return; fi
      rm -rf "$np_dir"
    fi
    [ ! -d "$np_dir" ] || return
  done
  np_quit "unable none of $np_bases can be written"
}

np_find() {
  for np_base in $np_bases; do
    np_dir=$np_base/$np_name
    [ ! -d "$np_dir" ] || return 0
  done
  return 1
}

np_quit() {
  echo "$1"
  exit 3
}

# Makes this the job's one session, and sends from the pieces $1 of stdout and $2 of stderr on.
np_attach() {
  for np_try in 1 2 3 4 5 6 7 8 9 last; do
    [ ! -e "$np_dir/ready" ] || break
    if [ $np_try = last ] || [ ! -d "$np_dir" ]; then np_quit gone; fi
    sleep 1
  done
  cd "$np_dir" || np_quit gone
  exec 5<>o.acks 6<>e.acks 7<>i.news 8<>wake
  true >session.$np_session.$$
  for np_file in session.*; do
    np_other=${np_file#session.}
    [ ${np_other%.*} -le $np_session ] || exit 3
    [ ${np_other%.*} -lt $np_session ] || continue
    ! np_is_ours ${np_other#*.} || kill -9 ${np_other#*.}
    # That session's dd may still be writing the next piece of stdin.
    read -r np_have <i
    rm -f $np_file i.$((np_have % np_inputs)) i.$((np_have % np_inputs)).z
    echo $np_have >&7
  done
  np_send $1 $2 &
}

# Adds the pieces of stream $1, from $2 on, to np_files.
np_list() {
  read -r np_made <$1
  np_next=$2
  while [ $np_next -lt $np_made ]; do
    np_slot=$1.$((np_next % np_slots))
    [ ! -s $np_slot.z ] || np_slot=$np_slot.z
    np_files="$np_files $np_slot"
    np_next=$((np_next + 1))
  done
}

# Flags are read before numbers, and told after the pieces, so the end of a stream never comes early.
np_send() {
  np_o=$1 np_e=$2 np_told=
  while [ -e session.$np_session.$$ ]; do
    np_flags=
    for np_part in i.end o.end e.end exited; do
      read -r np_pid <${np_part%.end}.pid
      [ -z "$np_pid" ] || np_is_ours $np_pid || [ -e $np_part ] || true >lost
      [ ! -e $np_part ] || np_flags="$np_flags $np_part"
    done
    for np_part in oom lost; do [ ! -e $np_part ] || np_flags="$np_flags $np_part"; done
    np_files=
    np_list o $np_o
    np_o=$np_next
    np_list e $np_e
    np_e=$np_next
    if [ "$np_files" ]; then
      stat -c 'piece %n %s' $np_files || np_quit gone
      echo data
      cat $np_files || exit
    fi
    read -r np_have <i
    read -r np_fed <fed
    read -r np_code <code
    np_state="state $np_have $np_fed ${np_code:--}$np_flags"
    [ "$np_state" = "$np_told" ] || echo "$np_state"
    np_told=$np_state
    read -r np_news <&8
    [ -z "$np_news" ] || np_told=
  done
  echo >&8
}

np_ping() { if [ -e ready ]; then echo ping >&8; else np_quit gone; fi; }

np_ack() {
  [ -z "$1" ] || echo $1 >&5
  [ -z "$2" ] || echo $2 >&6
}

# Piece $1 of stdin follows: $2 bytes, compressed if $3 is `.z`. After a failure the rest must not be read as calls.
np_take() {
  np_slot=i.$(($1 % np_inputs))
  [ ! -s $np_slot.z ] || true >$np_slot.z
  dd bs=$2 count=1 iflag=fullblock >$np_slot$3 2>/dev/null && return
  np_flag lost
  exit 3
}

# Every piece before $1 came whole, since this line came after it. With $2 there are no more.
np_give() {
  echo $1 1<>i
  echo $1 $2 >&7
  echo >&8
}

np_compress() { if [ "$1" ]; then true >squeeze; else rm -f squeeze; fi; }

# Puts the mark $2 into stream $1, behind all that the command wrote.
np_mark() { printf %s $2 1<>$1.pipe & }

# Removes the job. With $1 its folder stays, so that a start which is still on its way finds it.
np_finish() {
  for np_stream in o e; do
    read -r np_pid <$np_stream.pid
    [ -e exited ] || ! np_is_ours $np_pid || kill -9 $np_pid
  done
  echo bye
  # A pump or the feeder may make its last file while the folder is being emptied.
  if [ "$1" ]; then rm -f ./*; else for np_try in 1 2 3; do ! rm -rf "$np_dir" 2>/dev/null || break; done; fi
  np_ack $np_zero $np_zero
  echo $np_zero >&7
  echo >&8
  exit
}

# The connection has ended. The next session kills this one.
np_left() {
  [ -e session.$np_session.$$ ] || exit 3
  sleep $np_patience >/dev/null 2>&1 5>&- 6>&- 7>&- 8>&-
  [ ! -e session.$np_session.$$ ] || np_finish keep >/dev/null
}

echo
if command -v gzip >/dev/null; then echo nodepool-job gzip; else echo nodepool-job; fi
