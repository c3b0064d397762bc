use bookings::Room;

#[test]
fn a_clash_is_refused() {
    let mut room = Room::default();
    assert!(room.book("09:00", "10:00"));
    assert!(!room.book("09:30", "11:00"));
}

#[test]
fn a_meeting_may_start_as_another_ends() {
    let mut room = Room::default();
    assert!(room.book("09:00", "10:00"));
    assert!(room.book("10:00", "10:30"));
}

#[test]
fn booked_time_is_added_up() {
    let mut room = Room::default();
    room.book("09:45", "11:15");
    assert_eq!(room.booked_minutes(), 90);
}
