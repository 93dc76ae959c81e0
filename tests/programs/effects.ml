(* Calls at every depth of small stacks that grow: those of many fibres, and the main one. *)
(* build: ocamlopt $SRC -o $OUT *)
type _ Effect.t += Pause : unit Effect.t

let[@inline never] t_box n = ref n
let[@inline never] rec t_descend n = if n = 0 then 0 else !(t_box 1) + t_descend (n - 1)

let () =
  let waiting = ref [] and total = ref 0 in
  let park (type a) (effect_ : a Effect.t) =
    match effect_ with
    | Pause -> Some (fun (rest : (a, unit) Effect.Deep.continuation) -> waiting := (fun () -> Effect.Deep.continue rest ()) :: !waiting)
    | _ -> None
  in
  for depth = 1 to 100 do
    let fibre () =
      total := !total + t_descend depth;
      Effect.perform Pause;
      total := !total + t_descend depth
    in
    Effect.Deep.try_with fibre () { effc = park }
  done;
  List.iter (fun resume -> resume ()) !waiting;
  Printf.printf "total %d\n" (!total + t_descend 2000)
